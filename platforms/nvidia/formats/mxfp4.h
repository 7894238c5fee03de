#pragma once

#include "platforms/nvidia/gemm/decoder.h"
#include "platforms/simt/formats/mxfp4.h"

namespace opyard::nvidia {

template <class T>
struct PairDecoder<Mxfp4, T> : ScalarDecoder<Mxfp4, T> {
  __device__ static Pair<T> values(const ColumnHeader&, uint32_t codes) {
    return small_floats<T, 2, 1>(codes);
  }
  __device__ static Pair<T> weights(const ColumnHeader& header, Pair<T> values) {
    const float scale = PairDecoder::scale(header);
    if constexpr (std::is_same_v<T, Float16>) {
      return scaled<T>(values, scale);
    } else {
      return __hmul2(values, twice<T>(__float_as_uint(scale) >> 16));  // which is exact
    }
  }
};

// The factor is the scale times 2^126, which overflows for large scales.
template <>
struct Factoring<Mxfp4> {
  static constexpr int kGroupSize = 32;

  __device__ static const uint8_t* bytes(Headers<Mxfp4> headers) { return headers.group->scale; }
  __device__ static Pair<BFloat16> factors(uint32_t exponents) {
    return as_pair<BFloat16>((exponents + 126 * kBothHalves) << 7);
  }
  __device__ static bool allows(uint32_t exponents, uint32_t) {
    return (exponents & 0x80808080) == 0;
  }
  __device__ static float unit(const ColumnHeader&) { return 1; }
};

}  // namespace opyard::nvidia
