#include "generated/ops/silu_and_mul.h"

#include "platforms/simt/gated.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct SwiGlu {
  __device__ static float of(float gate, float up) { return swiglu(gate, up); }
};

}  // namespace

const Kernel silu_and_mul = kernel_of<SiluAndMul, run_gated<SwiGlu>>();

}  // namespace opyard::OPYARD_TARGET
