#include "generated/ops/gelu.h"

#include <aclnnop/aclnn_gelu_v2.h>

#include "platforms/ascend/elementwise.h"

namespace opyard::ascend {
namespace {

void steps(const Gelu& op, Launcher& launcher) {
  launcher.call(OPYARD_ACLNN(GeluV2), op.input, op.approximate == Gelu::Approximate::tanh, op.out);
}

}  // namespace

const Kernel gelu_kernel = elementwise<Gelu, steps>();

}  // namespace opyard::ascend
