#pragma once

#include "platforms/nvidia/gemm/decoder.h"
#include "platforms/simt/formats/int4.h"

namespace opyard::nvidia {

template <class T>
struct PairDecoder<Int4, T> : ScalarDecoder<Int4, T> {
  __device__ static Pair<T> values(const ColumnHeader& header, uint32_t codes) {
    return codes_minus_zero<T, 4>(codes, header.zero);
  }
  __device__ static Pair<T> weights(const ColumnHeader& header, Pair<T> values) {
    return __hmul2(values, twice<T>(header.scale));
  }
};

}  // namespace opyard::nvidia
