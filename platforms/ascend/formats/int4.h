#pragma once

#include "platforms/ascend/decoder.h"

namespace opyard::ascend {

template <>
struct Decoder<Int4> {
  static constexpr Nibbles kNibbles{1, 0, 1};
};

}  // namespace opyard::ascend
