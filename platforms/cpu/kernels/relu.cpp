#include "generated/ops/relu.h"

#include "platforms/cpu/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

Floats activate(Floats x) { return x < 0 ? Floats{} : x; }

}  // namespace

const Kernel relu = kernel_of<Relu, elementwise::unary<Relu, activate>>();

}  // namespace opyard::OPYARD_TARGET
