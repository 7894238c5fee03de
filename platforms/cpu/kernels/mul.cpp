#include "generated/ops/mul.h"

#include "platforms/cpu/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

Floats product(Floats a, Floats b) { return a * b; }

}  // namespace

const Kernel mul = kernel_of<Mul, elementwise::binary<Mul, product>>();

}  // namespace opyard::OPYARD_TARGET
