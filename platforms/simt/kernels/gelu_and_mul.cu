#include "generated/ops/gelu_and_mul.h"

#include "platforms/simt/gated.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct GeGlu {
  // erfc(-x) is 1 + erf(x), without the cancellation at negative gates.
  __device__ static float of(float gate, float up) {
    constexpr float kInverseSqrt2 = 0.70710678f;
    return 0.5f * gate * erfcf(-gate * kInverseSqrt2) * up;
  }
};

}  // namespace

const Kernel gelu_and_mul = kernel_of<GeluAndMul, run_gated<GeGlu>>();

}  // namespace opyard::OPYARD_TARGET
