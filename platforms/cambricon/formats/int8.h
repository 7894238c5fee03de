#pragma once

#include "platforms/cambricon/decoder.h"

namespace opyard::cambricon {

template <>
struct IntegerCodes<Int8> {
  static constexpr int kBits = 8;
};

}  // namespace opyard::cambricon
