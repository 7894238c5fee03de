#include "generated/ops/sigmoid.h"

#include <aclnnop/aclnn_sigmoid.h>

#include "platforms/ascend/elementwise.h"

namespace opyard::ascend {
namespace {

void steps(const Sigmoid& op, Launcher& launcher) {
  launcher.call(OPYARD_ACLNN(Sigmoid), op.input, op.out);
}

}  // namespace

const Kernel sigmoid_kernel = elementwise<Sigmoid, steps>();

}  // namespace opyard::ascend
