#include "generated/ops/varlen_attention.h"

#include "platforms/nvidia/attention/attention.h"

namespace opyard::nvidia {

using Parts = TensorCoreAttention<VarlenAttention, Attention::of_varlen>;
const Kernel varlen_attention = kernel_of<VarlenAttention, Parts::Scratch, Parts::run>();

}  // namespace opyard::nvidia
