#pragma once

#include "platforms/simt/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <class T>
struct ScalarDecoder<Q6_k, T> {
  __device__ static float value(const ColumnHeader&, int code) { return code - 32; }
  __device__ static float scale(const ColumnHeader& header) {
    return int8_t(header.subscale) * widen<Float16>(header.scale);
  }
};

}  // namespace opyard::OPYARD_TARGET
