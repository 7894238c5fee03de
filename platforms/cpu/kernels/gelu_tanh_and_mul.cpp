#include "generated/ops/gelu_tanh_and_mul.h"

#include "platforms/cpu/activations.h"

namespace opyard::OPYARD_TARGET {

const Kernel gelu_tanh_and_mul =
    kernel_of<GeluTanhAndMul, activate_and_multiply<GeluTanhAndMul, gelu_tanh>>();

}  // namespace opyard::OPYARD_TARGET
