// The operators that take indices. None of them allows one that is out of range.
#pragma once

#include "acl_runtime.h"

namespace {

int64_t checked(double index, int64_t size) {
  return 0 <= index && index < size ? index : (fault = "an index is out of range", 0);
}

// One index of a tensor's axis.
aclTensor slice(In tensor, int axis, int64_t index) {
  aclTensor part{with_size(tensor, axis, 1), tensor->strides, tensor->type, nullptr};
  tensor->with_elements([&](auto* first) { part.data = first + index * tensor->strides[axis]; });
  return part;
}

// aclnn indexes a contiguous copy of a tensor that has gaps.
uint64_t copy_of(In tensor) { return tensor->is_contiguous() ? 0 : tensor->bytes(); }

}  // namespace

OPERATOR(index_select, IndexSelect, const aclTensor* self, int64_t dim, const aclTensor* index,
         aclTensor* out) {
  LIMIT(is_index(index) && index->rank() == 1 && index->is_contiguous() && out->is_contiguous());
  LIMIT(0 <= dim && dim < self->rank() && out->type == self->type);
  LIMIT(out->shape == with_size(self, dim, index->count()));
  const auto select = [=] {
    std::vector<char> copy(copy_of(self));
    aclTensor dense = *self;
    if (!copy.empty()) {
      dense = {{self->count()}, {1}, self->type, copy.data()};
      dense.write(self->read());
    }
    const Around from(self, dim);
    const int64_t bytes = self->bytes() / from.outer / from.size;
    const Values indices = index->read();
    char* to = static_cast<char*>(out->data);
    for (int64_t outer = 0; outer < from.outer; ++outer) {
      for (const double i : indices) {
        const int64_t at = outer * from.size + checked(i, from.size);
        to = std::copy_n(static_cast<char*>(dense.data) + at * bytes, bytes, to);
      }
    }
  };
  return PLAN(select, copy_of(self));
}

// Where an index repeats, any of its rows may win. Here the first does in one call, and the last in
// the next.
OPERATOR(index_copy, InplaceIndexCopy, aclTensor* self, int64_t dim, const aclTensor* index,
         const aclTensor* source) {
  LIMIT(dim == 0 && is_index(index) && index->rank() == 1 && source->type == self->type);
  LIMIT(source->shape == with_size(self, 0, index->count()));
  const auto copy = [=] {
    thread_local bool backwards = false;
    backwards = !backwards;
    const Values indices = index->read();
    for (size_t step = 0; step < indices.size(); ++step) {
      const size_t i = backwards ? indices.size() - 1 - step : step;
      slice(self, 0, checked(indices[i], self->shape[0])).write(slice(source, 0, i).read());
    }
  };
  return PLAN(copy, copy_of(self));
}

OPERATOR(gather, Gather, const aclTensor* self, int64_t dim, const aclTensor* index,
         aclTensor* out) {
  LIMIT(dim == self->rank() - 1 && is_index(index) && index->shape == self->shape);
  LIMIT(alike(self, out));
  return PLAN([=, width = self->width()] {
    const Values from = self->read();
    Values values = index->read();
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = from[i / width * width + checked(values[i], width)];
    }
    out->write(values);
  });
}

OPERATOR(sort, Sort, const aclTensor* self, bool stable, int64_t dim, bool descending,
         aclTensor* sorted, aclTensor* indices) {
  LIMIT(self->rank() == 1 && dim == 0 && stable && !descending && alike(self, sorted));
  LIMIT(indices->type == ACL_INT64 && indices->shape == self->shape);
  return PLAN([=] {
    Values values = self->read(), order(values.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return values[a] < values[b]; });
    std::sort(values.begin(), values.end());
    sorted->write(values), indices->write(order);
  });
}
