// Activations of tiles[0], in place. They overwrite the other tiles.
#pragma once

#include "ops/common/erfc.h"
#include "platforms/cambricon/tile.h"

namespace opyard::cambricon {

// The sigmoid of `factor` times each element.
__mlu_func__ void sigmoid_of(float* to, float* from, float factor, int count) {
  exponentiate(to, from, -factor, count);
  __bang_add_scalar(to, to, 1.f, padded(count));
  __bang_recip(to, to, padded(count));
}

// x * sigmoid(factor * x)
__mlu_func__ void apply_silu(float factor, int count) {
  sigmoid_of(tiles[1], tiles[0], factor, count);
  __bang_mul(tiles[0], tiles[0], tiles[1], padded(count));
}

// sigmoid(2y) is (1 + tanh(y)) / 2, without the cancellation at negative y.
__mlu_func__ void apply_tanh_gelu(int count) {
  constexpr float kSqrt2OverPi = 0.79788456f, kCubic = 0.044715f;
  float *x = tiles[0], *y = tiles[1];
  const int size = padded(count);
  __bang_mul(y, x, x, size);
  __bang_mul_scalar(y, y, kCubic, size);
  __bang_add_scalar(y, y, 1.f, size);
  __bang_mul(y, y, x, size);
  sigmoid_of(y, y, 2 * kSqrt2OverPi, count);
  __bang_mul(x, x, y, size);
}

// One step of Horner's rule: sum = sum * x + coefficient.
struct HornerStep {
  float *sum, *x;
  int size;

  __mlu_device__ void operator()(float coefficient) const {
    __bang_mul(sum, sum, x, size);
    __bang_add_scalar(sum, sum, coefficient, size);
  }
};

// BANG C has no erf of a vector, so this uses the approximation in erfc.h.
__mlu_func__ void apply_gelu(int count) {
  constexpr float kInverseSqrt2 = 0.70710678f;
  float *x = tiles[0], *t = tiles[1], *tail = tiles[2], *spare = tiles[3];
  const int size = padded(count);
  __bang_abs(t, x, size);
  __bang_mul_scalar(t, t, kInverseSqrt2 / 2, size);
  __bang_add_scalar(t, t, 1.f, size);
  __bang_recip(t, t, size);
  __bang_write_value(tail, size, 0.f);
  for_each_erfc_coefficient(HornerStep{tail, t, size});
  __bang_mul(spare, x, x, size);
  __bang_mul_scalar(spare, spare, -0.5f, size);
  __bang_add(tail, tail, spare, size);
  exponentiate(tail, tail, 1, count);
  __bang_mul(tail, tail, t, size);  // erfc(|x| / sqrt(2))

  // Twice the normal distribution function is the tail below 0, and otherwise 2 less the tail.
  float* is_positive = t;
  __bang_ge_scalar(is_positive, x, 0.f, size);
  __bang_mul_scalar(spare, tail, -2.f, size);
  __bang_add_scalar(spare, spare, 2.f, size);
  __bang_mul(spare, spare, is_positive, size);
  __bang_add(tail, tail, spare, size);
  __bang_mul_scalar(x, x, 0.5f, size);
  __bang_mul(x, x, tail, size);
}

}  // namespace opyard::cambricon
