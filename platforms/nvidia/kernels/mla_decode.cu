#include "generated/ops/mla_decode.h"

#include "platforms/nvidia/attention/attention.h"

namespace opyard::nvidia {

using Parts = TensorCoreAttention<MlaDecode, Attention::of_mla>;
const Kernel mla_decode = knows_revision(2, kernel_of<MlaDecode, Parts::Scratch, Parts::run>());

}  // namespace opyard::nvidia
