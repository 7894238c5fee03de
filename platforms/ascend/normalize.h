#pragma once

#include <aclnnop/aclnn_rms_norm.h>

#include "platforms/ascend/array.h"

namespace opyard::ascend {

// Room for the reciprocal root mean square of each row, which the norms insist on writing.
inline Array scratch_for_rows(const Array& input) {
  Shape shape = input.sizes();
  shape.back() = 1;
  return scratch(*input.sequence, DType::float32, shape);
}

inline void normalize(const Array& input, const Tensor& weight, double eps, const Tensor& out) {
  input.sequence->call(OPYARD_ACLNN(RmsNorm), input, weight, eps, out, scratch_for_rows(input));
}

}  // namespace opyard::ascend
