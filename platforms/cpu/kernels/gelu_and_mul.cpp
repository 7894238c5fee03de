#include "generated/ops/gelu_and_mul.h"

#include "platforms/cpu/activations.h"

namespace opyard::OPYARD_TARGET {

const Kernel gelu_and_mul = kernel_of<GeluAndMul, activate_and_multiply<GeluAndMul, gelu>>();

}  // namespace opyard::OPYARD_TARGET
