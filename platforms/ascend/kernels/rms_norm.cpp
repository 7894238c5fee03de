#include "generated/ops/rms_norm.h"

#include <aclnnop/aclnn_rms_norm.h>

#include "platforms/ascend/aclnn.h"

namespace opyard::ascend {
namespace {

void steps(const RmsNorm& op, Sequence& sequence) {
  if (op.out.count() == 0) return;
  sequence.call(OPYARD_ACLNN(RmsNorm), op.input, op.weight, op.eps, op.out,
                scratch_for_rows(op.input, sequence));
}

}  // namespace

const Kernel rms_norm = kernel_of_steps<RmsNorm, steps>();

}  // namespace opyard::ascend
