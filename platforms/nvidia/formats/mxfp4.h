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

}  // namespace opyard::nvidia
