#pragma once

#include "platforms/simt/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <class T>
struct ScalarDecoder<Int4, T> {
  __device__ static float value(const ColumnHeader& header, int code) {
    return code - int(header.zero);
  }
  __device__ static float scale(const ColumnHeader& header) { return widen<T>(header.scale); }
};

template <>
inline constexpr bool kIsCodeMinusZero<Int4> = true;

}  // namespace opyard::OPYARD_TARGET
