#include "generated/ops/gelu_tanh_and_mul.h"

#include "platforms/simt/gated.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct TanhGeGlu {
  // sigmoid(2x) is (1 + tanh(x)) / 2, without the cancellation at negative gates.
  __device__ static float of(float gate, float up) {
    constexpr float kSqrt2OverPi = 0.79788456f, kCubic = 0.044715f;
    return gate * sigmoid(2 * kSqrt2OverPi * (gate + kCubic * gate * gate * gate)) * up;
  }
};

}  // namespace

const Kernel gelu_tanh_and_mul = kernel_of<GeluTanhAndMul, run_gated<TanhGeGlu>>();

}  // namespace opyard::OPYARD_TARGET
