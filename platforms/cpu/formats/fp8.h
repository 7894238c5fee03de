#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <>
class VectorDecoder<Fp8> : public PlainDecoder<Fp8> {
 public:
  using PlainDecoder::PlainDecoder;

  Floats value(Codes codes) const { return e4m3_at_top(codes.at_top<8>()); }

  template <class T>
  static Floats scale(Headers<Fp8> headers, int column) {
    return read<Floats>(headers.group->scale + column);
  }
};

}  // namespace opyard::OPYARD_TARGET
