#include "generated/ops/silu.h"

#include "platforms/simt/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Activation {
  __device__ static float of(float x) { return x * sigmoid(x); }
};

}  // namespace

const Kernel silu = kernel_of<Silu, elementwise::unary<Silu, Activation>>();

}  // namespace opyard::OPYARD_TARGET
