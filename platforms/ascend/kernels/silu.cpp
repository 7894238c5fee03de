#include "generated/ops/silu.h"

#include <aclnnop/aclnn_silu.h>

#include "platforms/ascend/elementwise.h"

namespace opyard::ascend {
namespace {

void steps(const Silu& op, Launcher& launcher) {
  launcher.call(OPYARD_ACLNN(Silu), op.input, op.out);
}

}  // namespace

const Kernel silu = elementwise<Silu, steps>();

}  // namespace opyard::ascend
