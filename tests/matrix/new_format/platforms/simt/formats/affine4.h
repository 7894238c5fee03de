#pragma once

#include "platforms/simt/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <class T>
struct ScalarDecoder<Affine4, T> {
  float scale, minimum;

  __device__ static ScalarDecoder of(const Affine4::Header& header, int column) {
    return {widen<T>(header.scale[column]), widen<T>(header.minimum[column])};
  }
  __device__ float weight(int code) const { return code * scale + minimum; }
};

}  // namespace opyard::OPYARD_TARGET
