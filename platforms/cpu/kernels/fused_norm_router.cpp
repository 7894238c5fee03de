#include "ops/fused_norm_router/steps.h"

namespace opyard::OPYARD_TARGET {

const Kernel fused_norm_router =
    knows_revision(2, kernel_of<FusedNormRouter, RouterSteps, RouterSteps::run>());

}  // namespace opyard::OPYARD_TARGET
