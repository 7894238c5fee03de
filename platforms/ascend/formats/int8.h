#pragma once

#include "platforms/ascend/decoder.h"

namespace opyard::ascend {

// The factor of 16 is applied last, in float32, since 16 times the input could overflow float16.
template <>
struct Decoder<Int8> {
  static constexpr Nibbles kNibbles{1.f / 16, 1, 16};
};

}  // namespace opyard::ascend
