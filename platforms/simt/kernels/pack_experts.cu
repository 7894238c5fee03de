#include "generated/ops/pack_experts.h"

#include "platforms/simt/packing.h"

namespace opyard::OPYARD_TARGET {

const Kernel pack_experts = kernel_of<PackExperts, move_weights<true, PackExperts>>();

}  // namespace opyard::OPYARD_TARGET
