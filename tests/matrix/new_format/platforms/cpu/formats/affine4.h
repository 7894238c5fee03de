#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <>
class VectorDecoder<Affine4> : public NibbleDecoder<Affine4, 0> {
 public:
  using NibbleDecoder::NibbleDecoder;

  template <class T>
  static Floats scale(Headers<Affine4> headers, int column) {
    return load_halves<T>(headers.group->scale + column);
  }

  template <class T>
  static Floats minimum(Headers<Affine4> headers, int column) {
    return load_halves<T>(headers.group->minimum + column);
  }
};

}  // namespace opyard::OPYARD_TARGET
