#pragma once

#include "platforms/simt/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <class T>
struct ScalarDecoder<Q8_0, T> {
  __device__ static float value(const ColumnHeader&, int code) { return int8_t(code); }
  __device__ static float scale(const ColumnHeader& header) { return widen<Float16>(header.scale); }
};

}  // namespace opyard::OPYARD_TARGET
