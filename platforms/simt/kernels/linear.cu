#include "generated/ops/linear.h"

#include "platforms/simt/dense/portable.h"

namespace opyard::OPYARD_TARGET {
namespace {

void run(const Linear& op, const Context& context) {
  multiply_portably(DenseGemm::of_linear(op), context);
}

}  // namespace

const Kernel linear = kernel_of<Linear, run>();

}  // namespace opyard::OPYARD_TARGET
