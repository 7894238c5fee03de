#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <>
class VectorDecoder<Q6_k> : public WideDecoder<Q6_k> {
 public:
  static constexpr int kZero = 32;

  using WideDecoder::WideDecoder;

  Floats value(Codes codes) const { return to_floats(whole_codes(codes) - kZero); }

  template <class T>
  static Floats scale(Headers<Q6_k> headers, int column) {
    return load_signed(headers.subgroup->subscale + column) *
           load_halves<Float16>(headers.group->scale + column);
  }
};

}  // namespace opyard::OPYARD_TARGET
