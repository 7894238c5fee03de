#pragma once

#include "platforms/nvidia/gemm/decoder.h"
#include "platforms/simt/formats/fp8.h"

namespace opyard::nvidia {

template <class T>
struct PairDecoder<Fp8, T> : ScalarDecoder<Fp8, T> {
  __device__ static Pair<T> values(const ColumnHeader&, uint32_t codes) {
    return small_floats<T, 4, 3>(codes);
  }
  __device__ static Pair<T> weights(const ColumnHeader& header, Pair<T> values) {
    return scaled<T>(values, PairDecoder::scale(header));
  }
};

}  // namespace opyard::nvidia
