#pragma once

#include "platforms/simt/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <class T>
struct ScalarDecoder<Affine8, T> {
  __device__ static float value(const ColumnHeader&, int code) { return int8_t(code); }
  __device__ static float scale(const ColumnHeader& header) {
    return __uint_as_float(header.scale);
  }
  __device__ static float minimum(const ColumnHeader& header) {
    return __uint_as_float(header.minimum);
  }
};

}  // namespace opyard::OPYARD_TARGET
