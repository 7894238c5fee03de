#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <class T>
class VectorDecoder<Int8, T> {
 public:
  static constexpr bool kDecodesPairs = false;

  VectorDecoder(const Int8::Header& header, int column)
      : zeros_(zero_extend(read<Bytes>(header.zero + column))) {}

  Floats value(Words words, int field) const { return code_minus_zero<8>(words, zeros_, field); }

  static Floats scale(const Int8::Header& header, int column) {
    return load_halves<T>(header.scale + column);
  }

 private:
  Words zeros_;
};

}  // namespace opyard::OPYARD_TARGET
