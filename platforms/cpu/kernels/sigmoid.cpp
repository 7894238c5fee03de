#include "generated/ops/sigmoid.h"

#include "platforms/cpu/elementwise.h"

namespace opyard::OPYARD_TARGET {

const Kernel sigmoid_kernel = kernel_of<Sigmoid, elementwise::costly_unary<Sigmoid, sigmoid>>();

}  // namespace opyard::OPYARD_TARGET
