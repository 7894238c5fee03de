#include "generated/ops/add.h"

#include <aclnnop/aclnn_add.h>

#include "platforms/ascend/elementwise.h"

namespace opyard::ascend {
namespace {

void steps(const Add& op, Launcher& launcher) {
  launcher.call(OPYARD_ACLNN(Add), op.input, op.other, /*alpha=*/launcher.scalar(1), op.out);
}

}  // namespace

const Kernel add = elementwise<Add, steps>();

}  // namespace opyard::ascend
