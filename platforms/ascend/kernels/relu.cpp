#include "generated/ops/relu.h"

#include <aclnnop/aclnn_relu.h>

#include "platforms/ascend/elementwise.h"

namespace opyard::ascend {
namespace {

void steps(const Relu& op, Launcher& launcher) {
  launcher.call(OPYARD_ACLNN(Relu), op.input, op.out);
}

}  // namespace

const Kernel relu = elementwise<Relu, steps>();

}  // namespace opyard::ascend
