#include "ops/fused_norm_router/steps.h"

namespace opyard::OPYARD_TARGET {

const Kernel fused_norm_router = kernel_of<FusedNormRouter, RouterSteps, RouterSteps::run>();

}  // namespace opyard::OPYARD_TARGET
