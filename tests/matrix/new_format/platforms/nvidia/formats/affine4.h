#pragma once

#include "platforms/nvidia/gemm/decoder.h"
#include "platforms/simt/formats/affine4.h"

namespace opyard::nvidia {

template <class T>
struct PairDecoder<Affine4, T> : ScalarDecoder<Affine4, T> {
  __device__ static Pair<T> values(const ColumnHeader&, uint32_t codes) {
    return codes_minus_zero<T, 4>(codes, 0);
  }
  __device__ static Pair<T> weights(const ColumnHeader& header, Pair<T> values) {
    return __hfma2(values, twice<T>(header.scale), twice<T>(header.minimum));
  }
};

}  // namespace opyard::nvidia
