#pragma once

#include "platforms/simt/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <class T>
struct ScalarDecoder<Int4, T> {
  float scale;
  int zero;

  __device__ static ScalarDecoder of(const Int4::Header& header, int column) {
    return {widen<T>(header.scale[column]), header.zero[column]};
  }
  __device__ float weight(int code) const { return (code - zero) * scale; }
};

}  // namespace opyard::OPYARD_TARGET
