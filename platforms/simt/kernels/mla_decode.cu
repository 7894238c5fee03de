#include "generated/ops/mla_decode.h"

#include "platforms/simt/attention/portable.h"

namespace opyard::OPYARD_TARGET {

using Parts = PortableAttention<MlaDecode, Attention::of_mla>;
const Kernel mla_decode = kernel_of<MlaDecode, Parts::Scratch, Parts::run>();

}  // namespace opyard::OPYARD_TARGET
