#include "generated/ops/mul.h"

#include "platforms/simt/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Product {
  __device__ static float of(float a, float b) { return a * b; }
};

}  // namespace

const Kernel mul = kernel_of<Mul, elementwise::binary<Mul, Product>>();

}  // namespace opyard::OPYARD_TARGET
