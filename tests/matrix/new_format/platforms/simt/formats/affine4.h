#pragma once

#include "platforms/simt/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <class T>
struct ScalarDecoder<Affine4, T> {
  __device__ static float value(const ColumnHeader&, int code) { return code; }
  __device__ static float scale(const ColumnHeader& header) { return widen<T>(header.scale); }
  __device__ static float minimum(const ColumnHeader& header) { return widen<T>(header.minimum); }
};

}  // namespace opyard::OPYARD_TARGET
