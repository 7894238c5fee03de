#include "generated/ops/mul.h"

#include <aclnnop/aclnn_mul.h>

#include "platforms/ascend/elementwise.h"

namespace opyard::ascend {
namespace {

void steps(const Mul& op, Launcher& launcher) {
  launcher.call(OPYARD_ACLNN(Mul), op.input, op.other, op.out);
}

}  // namespace

const Kernel mul = elementwise<Mul, steps>();

}  // namespace opyard::ascend
