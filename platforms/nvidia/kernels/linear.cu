#include "generated/ops/linear.h"

#include "platforms/nvidia/dense/dense.h"

namespace opyard::nvidia {

using Parts = TensorCoreGemm<Linear, DenseGemm::of_linear>;
const Kernel linear = knows_revision(2, kernel_of<Linear, Parts::Scratch, Parts::run>());

}  // namespace opyard::nvidia
