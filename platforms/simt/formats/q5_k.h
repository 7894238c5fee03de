#pragma once

#include "platforms/simt/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <class T>
struct ScalarDecoder<Q5_k, T> {
  __device__ static float value(const ColumnHeader&, int code) { return code; }
  __device__ static float scale(const ColumnHeader& header) {
    return header.subscale * widen<Float16>(header.scale);
  }
  __device__ static float minimum(const ColumnHeader& header) {
    return header.subminimum * widen<Float16>(header.minimum);
  }
};

}  // namespace opyard::OPYARD_TARGET
