#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <>
class VectorDecoder<Q4_0> : public NibbleDecoder<Q4_0, 8> {
 public:
  using NibbleDecoder::NibbleDecoder;

  template <class T>
  static Floats scale(Headers<Q4_0> headers, int column) {
    return load_halves<Float16>(headers.group->scale + column);
  }
};

}  // namespace opyard::OPYARD_TARGET
