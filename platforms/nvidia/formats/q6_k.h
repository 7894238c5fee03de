#pragma once

#include "platforms/nvidia/gemm/decoder.h"
#include "platforms/simt/formats/q6_k.h"

namespace opyard::nvidia {

template <class T>
struct PairDecoder<Q6_k, T> : ScalarDecoder<Q6_k, T> {
  __device__ static Pair<T> values(const ColumnHeader&, uint32_t codes) {
    return codes_minus_zero<T, 6>(codes, 32);
  }
  __device__ static Pair<T> weights(const ColumnHeader& header, Pair<T> values) {
    return scaled<T>(values, PairDecoder::scale(header));
  }
};

}  // namespace opyard::nvidia
