#include "generated/ops/fused_add_rms_norm.h"

#include <aclnnop/aclnn_add_rms_norm.h>

#include "platforms/ascend/normalize.h"

namespace opyard::ascend {
namespace {

void steps(const FusedAddRmsNorm& op, Launcher& launcher) {
  if (op.out.count() == 0) return;
  const Array input(launcher, op.input), residual_out(launcher, op.residual_out);
  if (op.residual_scale == 1) {
    return launcher.call(OPYARD_ACLNN(AddRmsNorm), input, op.residual, op.weight, op.eps, op.out,
                         scratch_for_rstd(input), residual_out);
  }
  const Array sums = input.to_float();
  sums *= op.residual_scale;
  sums += Array(launcher, op.residual).to_float();
  residual_out.assign(sums);
  normalize(residual_out, op.weight, op.eps, op.out);
}

}  // namespace

const Kernel fused_add_rms_norm = knows_revision(2, kernel_of_steps<FusedAddRmsNorm, steps>());

}  // namespace opyard::ascend
