#include "generated/ops/rms_norm.h"

#include "platforms/ascend/normalize.h"

namespace opyard::ascend {
namespace {

void steps(const RmsNorm& op, Launcher& launcher) {
  if (op.out.count() == 0) return;
  normalize(Array(launcher, op.input), op.weight, op.eps, op.out);
}

}  // namespace

const Kernel rms_norm = kernel_of_steps<RmsNorm, steps>();

}  // namespace opyard::ascend
