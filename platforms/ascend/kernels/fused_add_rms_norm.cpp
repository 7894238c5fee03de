#include "generated/ops/fused_add_rms_norm.h"

#include <aclnnop/aclnn_add_rms_norm.h>

#include "platforms/ascend/aclnn.h"

namespace opyard::ascend {
namespace {

void steps(const FusedAddRmsNorm& op, Sequence& sequence) {
  if (op.out.count() == 0) return;
  sequence.call(OPYARD_ACLNN(AddRmsNorm), op.input, op.residual, op.weight, op.eps, op.out,
                scratch_for_rows(op.input, sequence), op.residual_out);
}

}  // namespace

const Kernel fused_add_rms_norm = kernel_of_steps<FusedAddRmsNorm, steps>();

}  // namespace opyard::ascend
