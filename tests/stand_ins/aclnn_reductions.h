// The operators that run along an axis.
#pragma once

#include "aclnn_elementwise.h"

namespace {

bool keeps_one_axis(In self, const aclIntArray* dims, bool keeps_dims, In out) {
  return dims->values.size() == 1 && keeps_dims &&
         out->shape == with_size(self, dims->values[0], 1);
}

Work reduce(In self, int axis, In out, double start, double (*function)(double, double)) {
  return [=] {
    const Around sizes(self, axis);
    const Values from = self->read();
    Values values(out->count(), start);
    for (int64_t line = 0; line < sizes.outer * sizes.size; ++line) {
      double* const to = &values[line / sizes.size * sizes.inner];
      std::transform(to, to + sizes.inner, &from[line * sizes.inner], to, function);
    }
    out->write(values);
  };
}

}  // namespace

OPERATOR(reduce_sum, ReduceSum, const aclTensor* self, const aclIntArray* dims, bool keeps_dims,
         aclDataType type, aclTensor* out) {
  LIMIT(keeps_one_axis(self, dims, keeps_dims, out) && type == out->type);
  return PLAN(reduce(self, dims->values[0], out, 0, [](double a, double b) { return a + b; }));
}

OPERATOR(amax, Amax, const aclTensor* self, const aclIntArray* dims, bool keeps_dims,
         aclTensor* out) {
  LIMIT(keeps_one_axis(self, dims, keeps_dims, out) && self->type == out->type);
  return PLAN(reduce(self, dims->values[0], out, -INFINITY, maximum));
}

OPERATOR(cumsum, Cumsum, const aclTensor* self, int64_t dim, aclDataType type, aclTensor* out) {
  LIMIT(self->rank() == 1 && dim == 0 && type == out->type && self->shape == out->shape);
  return PLAN([=] {
    Values values = self->read();
    std::partial_sum(values.begin(), values.end(), values.begin());
    out->write(values);
  });
}

// The last bin takes `most` too. Values outside the range are ignored.
OPERATOR(histc, Histc, const aclTensor* self, int64_t bins, const aclScalar* least,
         const aclScalar* most, aclTensor* out) {
  LIMIT(least->value < most->value && out->shape == Sizes{bins} && out->type == self->type);
  return PLAN([=] {
    Values counts(bins);
    for (const double value : self->read()) {
      const double place = (value - least->value) * bins / (most->value - least->value);
      if (0 <= place && place <= bins) ++counts[fmin(place, bins - 1)];
    }
    out->write(counts);
  });
}
