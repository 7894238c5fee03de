#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <>
class VectorDecoder<Q5_k> : public WideDecoder<Q5_k> {
 public:
  static constexpr int kZero = 0;

  using WideDecoder::WideDecoder;

  Floats value(Codes codes) const { return to_floats(whole_codes(codes)); }

  template <class T>
  static Floats scale(Headers<Q5_k> headers, int column) {
    return load_unsigned(headers.subgroup->subscale + column) *
           load_halves<Float16>(headers.group->scale + column);
  }

  template <class T>
  static Floats minimum(Headers<Q5_k> headers, int column) {
    return load_unsigned(headers.subgroup->subminimum + column) *
           load_halves<Float16>(headers.group->minimum + column);
  }
};

}  // namespace opyard::OPYARD_TARGET
