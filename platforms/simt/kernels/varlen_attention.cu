#include "generated/ops/varlen_attention.h"

#include "platforms/simt/attention/portable.h"

namespace opyard::OPYARD_TARGET {

using Parts = PortableAttention<VarlenAttention, Attention::of_varlen>;
const Kernel varlen_attention = kernel_of<VarlenAttention, Parts::Scratch, Parts::run>();

}  // namespace opyard::OPYARD_TARGET
