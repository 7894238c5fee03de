#pragma once

#include "platforms/nvidia/gemm/decoder.h"

namespace opyard::nvidia {

template <class T>
struct PairDecoder<Affine4, T> {
  uint32_t scale_bits, minimum_bits;

  __device__ static PairDecoder of(const Affine4::Header& header, int column) {
    return {header.scale[column], header.minimum[column]};
  }
  __device__ Pair<T> values(uint32_t codes) const { return codes_minus_zero<T, 4>(codes, 0); }
  __device__ float scale() const { return widen<T>(scale_bits); }
  __device__ float minimum() const { return widen<T>(minimum_bits); }
  __device__ Pair<T> weights(Pair<T> values) const {
    return __hfma2(values, twice<T>(scale_bits), twice<T>(minimum_bits));
  }
};

}  // namespace opyard::nvidia
