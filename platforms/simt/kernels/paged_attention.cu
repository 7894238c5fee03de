#include "generated/ops/paged_attention.h"

#include "platforms/simt/attention/portable.h"

namespace opyard::OPYARD_TARGET {

using Parts = PortableAttention<PagedAttention, Attention::of_paged>;
const Kernel paged_attention = kernel_of<PagedAttention, Parts::Scratch, Parts::run>();

}  // namespace opyard::OPYARD_TARGET
