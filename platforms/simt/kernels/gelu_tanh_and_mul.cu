#include "generated/ops/gelu_tanh_and_mul.h"

#include "platforms/simt/activations.h"
#include "platforms/simt/gated.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct TanhGeGlu {
  __device__ static float of(float gate, float up) { return tanh_geglu(gate, up); }
};

}  // namespace

const Kernel gelu_tanh_and_mul = kernel_of<GeluTanhAndMul, run_gated<TanhGeGlu>>();

}  // namespace opyard::OPYARD_TARGET
