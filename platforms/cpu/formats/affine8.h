#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <>
class VectorDecoder<Affine8> : public SignedByteDecoder<Affine8> {
 public:
  using SignedByteDecoder::SignedByteDecoder;

  template <class T>
  static Floats scale(Headers<Affine8> headers, int column) {
    return read<Floats>(headers.group->scale + column);
  }

  template <class T>
  static Floats minimum(Headers<Affine8> headers, int column) {
    return read<Floats>(headers.group->minimum + column);
  }
};

}  // namespace opyard::OPYARD_TARGET
