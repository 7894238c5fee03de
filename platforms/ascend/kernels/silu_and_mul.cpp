#include "generated/ops/silu_and_mul.h"

#include <aclnnop/aclnn_swi_glu.h>

#include "platforms/ascend/aclnn.h"

namespace opyard::ascend {
namespace {

void steps(const SiluAndMul& op, Launcher& launcher) {
  if (op.out.count() == 0) return;
  launcher.call(OPYARD_ACLNN(SwiGlu), op.input, /*dim=*/-1, op.out);
}

}  // namespace

const Kernel silu_and_mul = kernel_of_steps<SiluAndMul, steps>();

}  // namespace opyard::ascend
