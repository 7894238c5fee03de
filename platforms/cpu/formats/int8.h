#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <>
class VectorDecoder<Int8> {
 public:
  static constexpr bool kDecodesPairs = false;
  static constexpr int kLargestByte = 255;

  VectorDecoder(Headers<Int8> headers, int column)
      : zeros_(load_bytes(headers.group->zero + column)) {}

  Floats value(Codes codes) const { return code_minus_zero<8>(codes, zeros_); }
  Words bytes(Codes codes) const { return codes.words; }
  Floats zero() const { return to_floats(Ints(zeros_)); }

  template <class T>
  static Floats scale(Headers<Int8> headers, int column) {
    return load_halves<T>(headers.group->scale + column);
  }

 private:
  Words zeros_;
};

}  // namespace opyard::OPYARD_TARGET
