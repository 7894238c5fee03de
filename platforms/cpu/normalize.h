#pragma once

#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {

template <class T>
float inverse_rms(const T* in, float eps, int64_t width) {
  Floats squares{};
  for_each_vector(0, width, [&](int64_t at, int64_t count) {
    const Floats x = load(in + at, count);
    squares = multiply_add(x, x, squares);
  });
  return 1 / std::sqrt(sum_lanes(squares) / width + eps);
}

// RMS normalisation of one row. `out` may be `in`.
template <class T>
void normalize(const T* in, const T* weight, float eps, int64_t width, T* out) {
  const float scale = inverse_rms(in, eps, width);
  for_each_vector(0, width, [&](int64_t at, int64_t count) {
    store(out + at, load(in + at, count) * scale * load(weight + at, count), count);
  });
}

}  // namespace opyard::OPYARD_TARGET
