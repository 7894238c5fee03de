// aclnn's tensors. An operator reads them as doubles, and writes doubles back.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>
#include <vector>

#include "aclnn.h"
#include "devices.h"
#include "numbers.h"

using Sizes = std::vector<int64_t>;
using Values = std::vector<double>;  // in row-major order, whatever the strides

inline int64_t product(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

template <class T>
T narrowed(double value) {
  // The largest int64 was rounded up when it was read.
  if constexpr (std::is_same_v<T, int64_t>) {
    if (value >= 0x1p63) return std::numeric_limits<T>::max();
  }
  if constexpr (std::is_same_v<T, _Float16>) {
    const volatile float single = value;  // as in `widened`
    return T(single);
  }
  return T(value);
}

struct aclTensor {
  Sizes shape, strides;
  aclDataType type;
  void* data;

  int64_t count() const { return product(shape); }
  int rank() const { return shape.size(); }
  int64_t width() const { return shape.back(); }

  bool is_contiguous() const {
    int64_t dense = 1;
    for (int axis = rank() - 1; axis >= 0; dense *= shape[axis--]) {
      if (shape[axis] > 1 && strides[axis] != dense) return false;
    }
    return true;
  }

  // Calls `visit(typed pointer to the first element)`.
  template <class Visit>
  void with_elements(Visit visit) const {
    switch (type) {
      case ACL_FLOAT:
        return visit(static_cast<float*>(data));
      case ACL_FLOAT16:
        return visit(static_cast<_Float16*>(data));
      case ACL_BF16:
        return visit(static_cast<stand_in::BFloat16*>(data));
      case ACL_BOOL:
      case ACL_UINT8:
        return visit(static_cast<uint8_t*>(data));
      case ACL_INT16:
        return visit(static_cast<int16_t*>(data));
      case ACL_INT32:
        return visit(static_cast<int32_t*>(data));
      case ACL_INT64:
        return visit(static_cast<int64_t*>(data));
      default:
        fault = "no kernel takes this type";
    }
  }

  int64_t bytes() const {
    int64_t item_size = 0;
    with_elements([&](auto* elements) { item_size = sizeof(*elements); });
    return count() * item_size;
  }

  // The offset of each row's first element.
  Sizes row_offsets() const {
    Sizes offsets{0};
    for (int axis = 0; axis < rank() - 1; ++axis) {
      Sizes finer;
      finer.reserve(offsets.size() * shape[axis]);
      for (const int64_t offset : offsets) {
        for (int64_t i = 0; i < shape[axis]; ++i) finer.push_back(offset + i * strides[axis]);
      }
      offsets = std::move(finer);
    }
    return offsets;
  }

  // Calls `visit(element, its number)`.
  template <class Visit>
  void for_elements(Visit visit) const {
    const Sizes offsets = row_offsets();
    with_elements([&, width = width(), step = strides.back()](auto* elements) {
      for (size_t row = 0; row < offsets.size(); ++row) {
        for (int64_t i = 0; i < width; ++i)
          visit(elements[offsets[row] + i * step], row * width + i);
      }
    });
  }

  Values read() const {
    Values values(count());
    for_elements([&](auto element, int64_t i) { values[i] = stand_in::widened(element); });
    return values;
  }

  void write(const Values& values) const {
    for_elements([&](auto& element, int64_t i) {
      element = narrowed<std::decay_t<decltype(element)>>(values[i]);
    });
  }

  // Its elements, broadcast to this shape.
  Values read_as(const Sizes& wider) const {
    aclTensor view{wider, Sizes(wider.size()), type, data};
    for (int axis = 0, skipped = view.rank() - rank(); axis < rank(); ++axis) {
      if (shape[axis] > 1) view.strides[skipped + axis] = strides[axis];
    }
    return view.read();
  }
};

namespace {

using In = const aclTensor*;

bool is_half(In t) { return t->type == ACL_FLOAT16 || t->type == ACL_BF16; }
bool is_float(In t) { return t->type == ACL_FLOAT || is_half(t); }
bool is_index(In t) { return t->type == ACL_INT32 || t->type == ACL_INT64; }
bool alike(In a, In b) { return a->shape == b->shape && a->type == b->type; }

Sizes with_size(In tensor, int axis, int64_t size) {
  Sizes shape = tensor->shape;
  return shape.at(axis) = size, shape;
}
Sizes with_width(In tensor, int64_t width) { return with_size(tensor, tensor->rank() - 1, width); }

// The shape that tensors have together. It is empty if they do not broadcast.
Sizes broadcast(std::initializer_list<In> tensors) {
  Sizes shape;
  for (const In tensor : tensors) {
    shape.insert(shape.begin(), std::max(0, tensor->rank() - int(shape.size())), 1);
    for (int axis = 0; axis < tensor->rank(); ++axis) {
      int64_t& size = shape[shape.size() - tensor->rank() + axis];
      if (size != tensor->shape[axis] && std::min(size, tensor->shape[axis]) > 1) return {};
      size = std::max(size, tensor->shape[axis]);
    }
  }
  return shape;
}

// A tensor's values as [outer, size, inner], around one axis.
struct Around {
  Around(In tensor, int axis)
      : outer(product({tensor->shape.begin(), tensor->shape.begin() + axis})),
        size(tensor->shape[axis]),
        inner(tensor->count() / outer / size) {}

  int64_t outer, size, inner;
};

}  // namespace
