#include "generated/ops/relu.h"

#include "platforms/simt/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Activation {
  __device__ static float of(float x) { return x < 0 ? 0 : x; }
};

}  // namespace

const Kernel relu = kernel_of<Relu, elementwise::unary<Relu, Activation>>();

}  // namespace opyard::OPYARD_TARGET
