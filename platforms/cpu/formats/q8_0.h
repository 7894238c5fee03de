#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <>
class VectorDecoder<Q8_0> : public SignedByteDecoder<Q8_0> {
 public:
  using SignedByteDecoder::SignedByteDecoder;

  template <class T>
  static Floats scale(Headers<Q8_0> headers, int column) {
    return load_halves<Float16>(headers.group->scale + column);
  }
};

}  // namespace opyard::OPYARD_TARGET
