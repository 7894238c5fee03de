#pragma once

#include <aclnnop/aclnn_rms_norm.h>

#include "platforms/ascend/array.h"

namespace opyard::ascend {

// Room for each row's reciprocal root mean square, an output that aclnn's norms require.
inline Array scratch_for_rstd(const Array& input) {
  Shape shape = input.sizes();
  shape.back() = 1;
  return scratch(*input.launcher, DType::float32, shape);
}

// Whatever its manual says, aclnnRmsNorm ignores its output's strides. CANN generates its wrapper,
// and such a wrapper makes only the inputs contiguous.
inline void normalize(const Array& input, const Tensor& weight, double eps, const Tensor& out) {
  Launcher& launcher = *input.launcher;
  const Array target(launcher, out);
  const Array result = is_contiguous(out) ? target : scratch(launcher, out.dtype, target.sizes());
  launcher.call(OPYARD_ACLNN(RmsNorm), input, weight, eps, result, scratch_for_rstd(input));
  if (!is_contiguous(out)) target.assign(result);
}

}  // namespace opyard::ascend
