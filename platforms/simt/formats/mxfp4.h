#pragma once

#include "platforms/simt/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <class T>
struct ScalarDecoder<Mxfp4, T> {
  __device__ static float value(const ColumnHeader&, int code) { return e2m1(code); }
  __device__ static float scale(const ColumnHeader& header) {
    constexpr uint32_t kLeastPower = 1 << 22;  // 2^-127, which is subnormal
    return __uint_as_float(header.scale == 0 ? kLeastPower : header.scale << 23);
  }
};

}  // namespace opyard::OPYARD_TARGET
