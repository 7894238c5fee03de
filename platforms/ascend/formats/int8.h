#pragma once

#include "platforms/ascend/decoder.h"

namespace opyard::ascend {

// The high nibble is not given 16 times the input, which could overflow in float16.
template <>
struct Decoder<Int8> {
  static constexpr Nibbles kNibbles{1.f / 16, 1, 16};
};

}  // namespace opyard::ascend
