#include "generated/ops/gelu_and_mul.h"

#include "platforms/simt/activations.h"
#include "platforms/simt/gated.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct GeGlu {
  __device__ static float of(float gate, float up) { return geglu(gate, up); }
};

}  // namespace

const Kernel gelu_and_mul = kernel_of<GeluAndMul, run_gated<GeGlu>>();

}  // namespace opyard::OPYARD_TARGET
