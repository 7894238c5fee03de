#pragma once

#include "platforms/cambricon/decoder.h"

namespace opyard::cambricon {

template <>
struct IntegerCodes<Int4> {
  static constexpr int kBits = 4;
};

}  // namespace opyard::cambricon
