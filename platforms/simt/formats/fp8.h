#pragma once

#include "platforms/simt/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <class T>
struct ScalarDecoder<Fp8, T> {
  __device__ static float value(const ColumnHeader&, int code) { return e4m3(code); }
  __device__ static float scale(const ColumnHeader& header) {
    return __uint_as_float(header.scale);
  }
};

}  // namespace opyard::OPYARD_TARGET
