#pragma once

#include "platforms/nvidia/gemm/decoder.h"
#include "platforms/simt/formats/nvfp4.h"

namespace opyard::nvidia {

template <class T>
struct PairDecoder<Nvfp4, T> : ScalarDecoder<Nvfp4, T> {
  __device__ static Pair<T> values(const ColumnHeader&, uint32_t codes) {
    return small_floats<T, 2, 1>(codes);
  }
  __device__ static Pair<T> weights(const ColumnHeader& header, Pair<T> values) {
    return scaled<T>(values, PairDecoder::scale(header));
  }
};

// A checkpoint has one scale for a whole matrix. The factor is the subscale times 2^119, the most
// that fits, and the unit has the 2^7 that is left.
template <>
struct Factoring<Nvfp4> {
  static constexpr int kGroupSize = 64;

  __device__ static const uint8_t* bytes(Headers<Nvfp4> headers) {
    return headers.subgroup->subscale;
  }
  __device__ static Pair<BFloat16> factors(uint32_t subscales) {
    constexpr uint32_t kSizeAndSign = 0x87F0 * kBothHalves;
    const Pair<BFloat16> bits = as_pair<BFloat16>((subscales << 4) & kSizeAndSign);
    return __hmul2(__hmul2(bits, bfloat16_powers(120)), bfloat16_powers(119));
  }
  __device__ static bool allows(uint32_t scale, uint32_t first_scale) {
    return scale == first_scale;
  }
  __device__ static float unit(const ColumnHeader& header) {
    return __uint_as_float(header.scale) * 128;
  }
};

}  // namespace opyard::nvidia
