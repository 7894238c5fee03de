#pragma once

#include "platforms/nvidia/gemm/decoder.h"
#include "platforms/simt/formats/int8.h"

namespace opyard::nvidia {

template <class T>
struct PairDecoder<Int8, T> : ScalarDecoder<Int8, T> {
  __device__ static Pair<T> values(const ColumnHeader& header, uint32_t codes) {
    return bytes_minus_zero<T>(codes, header.zero);
  }
  __device__ static Pair<T> weights(const ColumnHeader& header, Pair<T> values) {
    return __hmul2(values, twice<T>(header.scale));
  }
};

}  // namespace opyard::nvidia
