#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <>
class VectorDecoder<Q4_0> : public PlainDecoder<Q4_0> {
 public:
  using PlainDecoder::PlainDecoder;

  Floats value(Codes codes) const { return code_minus_zero<4>(codes, Words{} + 8); }

  template <class T>
  static Floats scale(Headers<Q4_0> headers, int column) {
    return load_halves<Float16>(headers.group->scale + column);
  }
};

}  // namespace opyard::OPYARD_TARGET
