#include "generated/ops/add.h"

#include "platforms/cpu/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

Floats sum(Floats a, Floats b) { return a + b; }

}  // namespace

const Kernel add = kernel_of<Add, elementwise::binary<Add, sum>>();

}  // namespace opyard::OPYARD_TARGET
