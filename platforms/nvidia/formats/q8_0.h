#pragma once

#include "platforms/nvidia/gemm/decoder.h"
#include "platforms/simt/formats/q8_0.h"

namespace opyard::nvidia {

template <class T>
struct PairDecoder<Q8_0, T> : ScalarDecoder<Q8_0, T> {
  __device__ static Pair<T> values(const ColumnHeader&, uint32_t codes) {
    return signed_bytes<T>(codes);
  }
  __device__ static Pair<T> weights(const ColumnHeader& header, Pair<T> values) {
    return scaled<T>(values, PairDecoder::scale(header));
  }
};

}  // namespace opyard::nvidia
