#include "generated/ops/batched_linear.h"

#include "platforms/nvidia/dense/dense.h"

namespace opyard::nvidia {

using Parts = TensorCoreGemm<BatchedLinear, DenseGemm::of_batched>;
const Kernel batched_linear =
    knows_revision(2, kernel_of<BatchedLinear, Parts::Scratch, Parts::run>());

}  // namespace opyard::nvidia
