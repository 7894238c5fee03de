#pragma once

#include "ops/formats/iq4_xs/levels.h"
#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <>
class VectorDecoder<Iq4_xs> : public PlainDecoder<Iq4_xs> {
 public:
  static constexpr int kLargestByte = 255, kZero = 128;

  using PlainDecoder::PlainDecoder;

  Floats value(Codes codes) const {
    return look_up<iq4_levels(0), iq4_levels(1), iq4_levels(2), iq4_levels(3)>(codes);
  }
  Words bytes(Codes codes) const {
    const Words places = codes.nibbles();
    return look_up_bytes<iq4_levels(0), iq4_levels(1), iq4_levels(2), iq4_levels(3)>(places) ^
           kSignsOfBytes;
  }

  template <class T>
  static Floats scale(Headers<Iq4_xs> headers, int column) {
    return load_signed(headers.subgroup->subscale + column) *
           load_halves<Float16>(headers.group->scale + column);
  }
};

}  // namespace opyard::OPYARD_TARGET
