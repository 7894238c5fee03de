#pragma once

#include "platforms/nvidia/gemm/decoder.h"
#include "platforms/simt/formats/q4_0.h"

namespace opyard::nvidia {

template <class T>
struct PairDecoder<Q4_0, T> : ScalarDecoder<Q4_0, T> {
  __device__ static Pair<T> values(const ColumnHeader&, uint32_t codes) {
    return codes_minus_zero<T, 4>(codes, 8);
  }
  __device__ static Pair<T> weights(const ColumnHeader& header, Pair<T> values) {
    return scaled<T>(values, PairDecoder::scale(header));
  }
};

}  // namespace opyard::nvidia
