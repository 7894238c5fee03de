#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <>
class VectorDecoder<Q8_0> : public PlainDecoder<Q8_0> {
 public:
  using PlainDecoder::PlainDecoder;

  Floats value(Codes codes) const { return signed_byte(codes); }

  template <class T>
  static Floats scale(Headers<Q8_0> headers, int column) {
    return load_halves<Float16>(headers.group->scale + column);
  }
};

}  // namespace opyard::OPYARD_TARGET
