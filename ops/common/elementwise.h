// The tensors of an element-wise call, as rows that are as long as their strides allow.
#pragma once

#include <initializer_list>

#include "ops/common/dtypes.h"

namespace opyard {

// Tensor 0 is the output, and the inputs follow. All have one shape, so the order of the elements
// is free: it follows the output's memory. Contiguous tensors become a single row.
struct Elementwise {
  static constexpr int kMaxTensors = 3;

  struct Axis {
    int64_t size = 1;
    int64_t strides[kMaxTensors] = {};
  };
  struct Offsets {
    int64_t of[kMaxTensors];
  };

  int tensor_count = 0;
  void* data[kMaxTensors] = {};
  int64_t item_sizes[kMaxTensors] = {};
  int rank = 0;
  Axis axes[Tensor::kMaxRank];  // axis 0 runs along a row
  int64_t rows = 0;
  // The first input is contiguous from row to row, and not along a row.
  bool is_transposed = false;

  Elementwise(std::initializer_list<const Tensor*> tensors) {
    for (const Tensor* tensor : tensors) {
      data[tensor_count] = tensor->data;
      item_sizes[tensor_count++] = tensor->item_size();
    }
    const Tensor& out = **tensors.begin();
    if (out.count() == 0) return;
    for (int number = 0; number < out.rank; ++number) {
      Axis axis{out.shape[number]};
      for (int t = 0; t < tensor_count; ++t) axis.strides[t] = tensors.begin()[t]->strides[number];
      if (axis.size > 1) insert_by_output_stride(axis);
    }
    merge_axes();
    find_transposition();
    rows = out.count() / width();
  }

  OPYARD_HOST_DEVICE int64_t width() const { return axes[0].size; }
  OPYARD_HOST_DEVICE int64_t stride(int tensor) const { return axes[0].strides[tensor]; }

  // In elements.
  OPYARD_HOST_DEVICE Offsets offsets(int64_t row, int64_t column) const {
    Offsets found;
    for (int t = 0; t < kMaxTensors; ++t) found.of[t] = column * stride(t);
    // A fixed trip count keeps a GPU from copying the axes to local memory.
    for (int axis = 1; axis < Tensor::kMaxRank; ++axis) {
      if (axis >= rank) break;
      const int64_t above = axis + 1 < rank ? row / axes[axis].size : 0;
      const int64_t index = row - above * axes[axis].size;
      for (int t = 0; t < kMaxTensors; ++t) found.of[t] += index * axes[axis].strides[t];
      row = above;
    }
    return found;
  }

 private:
  void insert_by_output_stride(const Axis& axis) {
    int at = rank++;
    for (; at > 0 && axes[at - 1].strides[0] > axis.strides[0]; --at) axes[at] = axes[at - 1];
    axes[at] = axis;
  }

  // Whether, in every tensor, a step along `outer` lands just past the end of `inner`.
  static bool continues(const Axis& inner, const Axis& outer) {
    for (int t = 0; t < kMaxTensors; ++t) {
      if (outer.strides[t] != inner.size * inner.strides[t]) return false;
    }
    return true;
  }

  void merge_axes() {
    int last = 0;
    for (int axis = 1; axis < rank; ++axis) {
      if (continues(axes[last], axes[axis])) {
        axes[last].size *= axes[axis].size;
      } else {
        axes[++last] = axes[axis];
      }
    }
    rank = last + 1;
  }

  void find_transposition() {
    if (stride(1) <= 1) return;
    for (int axis = 1; axis < rank; ++axis) {
      const Axis candidate = axes[axis];
      if (candidate.strides[1] != 1) continue;
      axes[axis] = axes[1];
      axes[1] = candidate;
      is_transposed = true;
      return;
    }
  }
};

// Calls `body` with an unsigned integer of that many bytes, for kernels that only move bits.
template <class Body>
void with_bits_type(int64_t item_size, Body body) {
  if (item_size == 1) return body(uint8_t{});
  if (item_size == 2) return body(uint16_t{});
  if (item_size == 4) return body(uint32_t{});
  if (item_size == 8) return body(uint64_t{});
  fail(OPYARD_UNSUPPORTED_ERROR, "this kernel moves elements of 1, 2, 4 or 8 bytes");
}

}  // namespace opyard
