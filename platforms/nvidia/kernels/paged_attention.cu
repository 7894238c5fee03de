#include "generated/ops/paged_attention.h"

#include "platforms/nvidia/attention/attention.h"

namespace opyard::nvidia {

using Parts = TensorCoreAttention<PagedAttention, Attention::of_paged>;
const Kernel paged_attention =
    knows_revision(2, kernel_of<PagedAttention, Parts::Scratch, Parts::run>());

}  // namespace opyard::nvidia
