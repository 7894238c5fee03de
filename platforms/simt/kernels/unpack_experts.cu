#include "generated/ops/unpack_experts.h"

#include "platforms/simt/packing.h"

namespace opyard::OPYARD_TARGET {

const Kernel unpack_experts = kernel_of<UnpackExperts, move_weights<false, UnpackExperts>>();

}  // namespace opyard::OPYARD_TARGET
