#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <>
class VectorDecoder<Q4_k> : public NibbleDecoder<Q4_k, 0> {
 public:
  using NibbleDecoder::NibbleDecoder;

  template <class T>
  static Floats scale(Headers<Q4_k> headers, int column) {
    return load_unsigned(headers.subgroup->subscale + column) *
           load_halves<Float16>(headers.group->scale + column);
  }

  template <class T>
  static Floats minimum(Headers<Q4_k> headers, int column) {
    return load_unsigned(headers.subgroup->subminimum + column) *
           load_halves<Float16>(headers.group->minimum + column);
  }
};

}  // namespace opyard::OPYARD_TARGET
