#include "generated/ops/sample.h"

#include "platforms/nvidia/sampling/cluster_sampling.h"
#include "platforms/simt/block_sampling.h"

namespace opyard::nvidia {
namespace {

// The choice does not depend on the batch, and so neither does a draw.
void run(const Sample& op, const Context& context) {
  constexpr int kMostLogitsForOneBlock = 8192;
  if (op.V > kMostLogitsForOneBlock && gpu_at(context.device.index).is_hopper) {
    return sample_in_clusters(op, context);
  }
  sample_in_blocks(op, context);
}

}  // namespace

const Kernel sample = kernel_of<Sample, run>();

}  // namespace opyard::nvidia
