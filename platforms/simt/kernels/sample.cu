#include "generated/ops/sample.h"

#include "platforms/simt/block_sampling.h"

namespace opyard::OPYARD_TARGET {

const Kernel sample = kernel_of<Sample, sample_in_blocks>();

}  // namespace opyard::OPYARD_TARGET
