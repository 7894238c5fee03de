#pragma once

#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {

template <class T>
float inverse_rms(const T* in, float eps, int64_t width) {
  Floats squares{};
  for (int64_t i = 0; i < width; i += kLanes) {
    const Floats x = load(in + i, width - i);
    squares = multiply_add(x, x, squares);
  }
  return 1 / std::sqrt(sum_lanes(squares) / width + eps);
}

// RMS normalisation of one row. `out` may be `in`.
template <class T>
void normalize(const T* in, const T* weight, float eps, int64_t width, T* out) {
  const float scale = inverse_rms(in, eps, width);
  for (int64_t i = 0; i < width; i += kLanes) {
    store(out + i, load(in + i, width - i) * scale * load(weight + i, width - i), width - i);
  }
}

}  // namespace opyard::OPYARD_TARGET
