#include "generated/ops/sigmoid.h"

#include "platforms/simt/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Activation {
  __device__ static float of(float x) { return sigmoid(x); }
};

}  // namespace

const Kernel sigmoid_kernel = kernel_of<Sigmoid, elementwise::unary<Sigmoid, Activation>>();

}  // namespace opyard::OPYARD_TARGET
