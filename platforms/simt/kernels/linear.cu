#include "generated/ops/linear.h"

#include "platforms/simt/dense/multiply.h"

namespace opyard::OPYARD_TARGET {
namespace {

void run(const Linear& op, const Context& context) { multiply(DenseGemm::of_linear(op), context); }

}  // namespace

const Kernel linear = kernel_of<Linear, run>();

}  // namespace opyard::OPYARD_TARGET
