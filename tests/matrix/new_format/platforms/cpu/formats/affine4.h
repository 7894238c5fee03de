#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <>
class VectorDecoder<Affine4> : public PlainDecoder<Affine4> {
 public:
  using PlainDecoder::PlainDecoder;

  Floats value(Codes codes) const { return code_minus_zero<4>(codes, Words{}); }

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
