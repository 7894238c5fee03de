#include "generated/ops/softmax.h"

#include <aclnnop/aclnn_softmax.h>

#include "platforms/ascend/elementwise.h"

namespace opyard::ascend {
namespace {

void steps(const Softmax& op, Launcher& launcher) {
  launcher.call(OPYARD_ACLNN(Softmax), op.input, /*dim=*/op.input.rank - 1, op.out);
}

}  // namespace

const Kernel softmax = elementwise<Softmax, steps>();

}  // namespace opyard::ascend
