#include "generated/ops/layer_norm.h"

#include <aclnnop/aclnn_layer_norm.h>

#include "platforms/ascend/elementwise.h"

namespace opyard::ascend {
namespace {

void steps(const LayerNorm& op, Launcher& launcher) {
  launcher.call(OPYARD_ACLNN(LayerNorm), op.input, launcher.integers({op.H}), op.weight, op.bias,
                op.eps, op.out, /*mean=*/nullptr, /*rstd=*/nullptr);
}

}  // namespace

const Kernel layer_norm = elementwise<LayerNorm, steps>();

}  // namespace opyard::ascend
