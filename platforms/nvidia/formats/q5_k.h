#pragma once

#include "platforms/nvidia/gemm/decoder.h"
#include "platforms/simt/formats/q5_k.h"

namespace opyard::nvidia {

template <class T>
struct PairDecoder<Q5_k, T> : ScalarDecoder<Q5_k, T> {
  __device__ static Pair<T> values(const ColumnHeader&, uint32_t codes) {
    return codes_minus_zero<T, 5>(codes, 0);
  }
  __device__ static Pair<T> weights(const ColumnHeader& header, Pair<T> values) {
    return scaled<T>(values, PairDecoder::scale(header), PairDecoder::minimum(header));
  }
};

}  // namespace opyard::nvidia
