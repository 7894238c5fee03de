// The gated activations, for one number of the output. SwiGLU is in device.h.
#pragma once

#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET {

// erfc(-x) is 1 + erf(x), without the cancellation at negative gates.
__device__ inline float geglu(float gate, float up) {
  constexpr float kInverseSqrt2 = 0.70710678f;
  return 0.5f * gate * erfcf(-gate * kInverseSqrt2) * up;
}

// sigmoid(2x) is (1 + tanh(x)) / 2, without the cancellation at negative gates.
__device__ inline float tanh_geglu(float gate, float up) {
  constexpr float kSqrt2OverPi = 0.79788456f, kCubic = 0.044715f;
  return gate * sigmoid(2 * kSqrt2OverPi * (gate + kCubic * gate * gate * gate)) * up;
}

__device__ inline float swigluoai(float gate, float up, float alpha, float limit) {
  gate = clipped(gate, -INFINITY, limit);
  return gate * sigmoid(alpha * gate) * (clipped(up, -limit, limit) + 1);
}

// Activation number `n` of an expert, with the bias and the function that the operator asks for.
template <class T, class Op>
__device__ T activate_expert(const Op& op, int64_t expert, int64_t n, float gate, float up) {
  if (op.gate_up_bias.present) {
    const T* bias = op.gate_up_bias.template row<T>(expert);
    gate += to_float(bias[n]);
    up += to_float(bias[op.I + n]);
  }
  switch (op.hidden_act) {
    case Op::HiddenAct::silu:
      break;
    case Op::HiddenAct::gelu:
      return from_float<T>(geglu(gate, up));
    case Op::HiddenAct::gelu_tanh:
      return from_float<T>(tanh_geglu(gate, up));
    case Op::HiddenAct::swigluoai:
      return from_float<T>(swigluoai(gate, up, op.swiglu_alpha, op.swiglu_limit));
  }
  return from_float<T>(swiglu(gate, up));
}

}  // namespace opyard::OPYARD_TARGET
