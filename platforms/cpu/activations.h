// Activations on vectors, and the loop of the gated activations.
#pragma once

#include "ops/common/erfc.h"
#include "platforms/cpu/lanes.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {

// The highest power comes first.
inline Floats polynomial(Floats x, std::initializer_list<float> coefficients) {
  Floats sum{};
  for (const float coefficient : coefficients) sum = multiply_add(sum, x, splat(coefficient));
  return sum;
}

inline Floats tanh(Floats x) {
  const Floats magnitude = x < 0 ? -x : x, small = exp_nonpositive(-2 * magnitude);
  const Floats ratio = (1 - small) / (1 + small);
  // Near 0 that difference cancels, so Taylor's series takes over.
  const Floats series = x * polynomial(x * x, {62.f / 2835, -17.f / 315, 2.f / 15, -1.f / 3, 1});
  const Floats signed_ratio = x < 0 ? -ratio : ratio;
  return magnitude < 0.25f ? series : signed_ratio;
}

// `tail` is erfc(|x| / sqrt(2)) / 2, by the approximation in erfc.h.
inline Floats gelu(Floats x) {
  const Floats z = (x < 0 ? -x : x) * float(M_SQRT1_2), t = 2 / (2 + z);
  Floats p{};
  for_each_erfc_coefficient([&](float coefficient) { p = multiply_add(p, t, splat(coefficient)); });
  const Floats tail = 0.5f * t * exp_nonpositive(multiply_add(x, -0.5f * x, p));
  return x * (x < 0 ? tail : 1 - tail);
}

inline Floats gelu_tanh(Floats x) {
  // (1 + tanh(u)) / 2 is sigmoid(2 * u), which does not cancel.
  constexpr float kTwiceRootOfTwoOverPi = M_2_SQRTPI * M_SQRT2;
  return x * sigmoid(kTwiceRootOfTwoOverPi * multiply_add(0.044715f * x * x, x, x));
}

inline Floats swigluoai(Floats gate, Floats up, float alpha, float limit) {
  gate = clamp(gate, -INFINITY, limit);
  return gate * sigmoid(alpha * gate) * (clamp(up, -limit, limit) + 1);
}

// The activation that an operator on experts asks for.
template <class Op>
Floats activate_expert(const Op& op, Floats gate, Floats up) {
  switch (op.hidden_act) {
    case Op::HiddenAct::silu:
      break;
    case Op::HiddenAct::gelu:
      return gelu(gate) * up;
    case Op::HiddenAct::gelu_tanh:
      return gelu_tanh(gate) * up;
    case Op::HiddenAct::swigluoai:
      return swigluoai(gate, up, op.swiglu_alpha, op.swiglu_limit);
  }
  return swiglu(gate, up);
}

// `out = activate(gate) * up`, where a row of the input is its gates and then its ups.
template <class Op, Floats (*activate)(Floats)>
void activate_and_multiply(const Op& op, const Context& context) {
  with_float_type(op.input.dtype, [&](auto type) {
    using T = decltype(type);
    parallel_for(threads_for(context, op.rows * op.W), op.rows, [&](int64_t row) {
      const T* gate = op.input.template row<T>(row);
      const T* up = gate + op.I;
      T* out = op.out.template row<T>(row);
      for (int64_t i = 0, left = op.I; left > 0; i += kLanes, left -= kLanes) {
        store(out + i, activate(load(gate + i, left)) * load(up + i, left), left);
      }
    });
  });
}

}  // namespace opyard::OPYARD_TARGET
