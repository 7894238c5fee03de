#pragma once

#include "platforms/nvidia/gemm/decoder.h"

namespace opyard::nvidia {

template <class T>
struct PairDecoder<Int4, T> {
  uint32_t scale_bits, zero;

  __device__ static PairDecoder of(const Int4::Header& header, int column) {
    return {header.scale[column], header.zero[column]};
  }
  __device__ Pair<T> values(uint32_t codes) const { return codes_minus_zero<T, 4>(codes, zero); }
  __device__ float scale() const { return widen<T>(scale_bits); }
  __device__ Pair<T> weights(Pair<T> values) const { return __hmul2(values, twice<T>(scale_bits)); }
};

}  // namespace opyard::nvidia
