#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <class T>
class VectorDecoder<Affine4, T> {
 public:
  static constexpr bool kDecodesPairs = false;

  VectorDecoder(const Affine4::Header&, int) {}

  Floats value(Words words, int field) const { return code_minus_zero<4>(words, Words{}, field); }

  static Floats scale(const Affine4::Header& header, int column) {
    return load_halves<T>(header.scale + column);
  }
  static Floats minimum(const Affine4::Header& header, int column) {
    return load_halves<T>(header.minimum + column);
  }
};

}  // namespace opyard::OPYARD_TARGET
