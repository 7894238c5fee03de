#include "generated/ops/rotary_embedding.h"

#include "platforms/ascend/rotary.h"

namespace opyard::ascend {
namespace {

void steps(const RotaryEmbedding& op, Launcher& launcher) {
  for (const Tensor& heads : {op.query, op.key}) {
    if (!heads.present || heads.count() == 0 || op.R == 0) continue;
    const Launcher::Scope scope(launcher);
    const Array rotated = Array(launcher, heads).narrow(2, 0, op.R), wide = rotated.to_float();
    rotate(wide, op.positions, op.cos_sin_cache, op.is_neox);
    rotated.assign(wide);
  }
}

}  // namespace

const Kernel rotary_embedding = kernel_of_steps<RotaryEmbedding, steps>();

}  // namespace opyard::ascend
