#include "generated/ops/silu.h"

#include "platforms/cpu/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

Floats activate(Floats x) { return x * sigmoid(x); }

}  // namespace

const Kernel silu = kernel_of<Silu, elementwise::costly_unary<Silu, activate>>();

}  // namespace opyard::OPYARD_TARGET
