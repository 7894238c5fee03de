#pragma once

#include "platforms/nvidia/gemm/decoder.h"

namespace opyard::nvidia {

template <class T>
struct PairDecoder<Int8, T> {
  uint32_t scale_bits, zero;

  __device__ static PairDecoder of(const Int8::Header& header, int column) {
    return {header.scale[column], header.zero[column]};
  }

  __device__ Pair<T> values(uint32_t codes) const {
    if constexpr (std::is_same_v<T, Float16>) {
      return codes_minus_zero<T, 8>(codes, zero);
    } else {
      // bfloat16's mantissa is one bit too short, so the same subtraction runs in float32. The high
      // half of each result is the same number in bfloat16.
      constexpr uint32_t kTwoTo23 = 0x4B000000;
      const auto code_minus_zero = [&](int byte) {
        const uint32_t code = __byte_perm(codes, kTwoTo23, 0x7440 + byte);
        return __float_as_uint(__uint_as_float(code) - __uint_as_float(kTwoTo23 | zero));
      };
      return as_pair<T>(__byte_perm(code_minus_zero(0), code_minus_zero(2), 0x7632));
    }
  }

  __device__ float scale() const { return widen<T>(scale_bits); }
  __device__ Pair<T> weights(Pair<T> values) const { return __hmul2(values, twice<T>(scale_bits)); }
};

}  // namespace opyard::nvidia
