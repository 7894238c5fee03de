#include "generated/ops/batched_linear.h"

#include "platforms/simt/dense/multiply.h"

namespace opyard::OPYARD_TARGET {
namespace {

void run(const BatchedLinear& op, const Context& context) {
  multiply(DenseGemm::of_batched(op), context);
}

}  // namespace

const Kernel batched_linear = kernel_of<BatchedLinear, run>();

}  // namespace opyard::OPYARD_TARGET
