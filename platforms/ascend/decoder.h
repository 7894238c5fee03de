// What a file in formats/ gives the kernels. weights.h says how the nibbles are read.
#pragma once

#include "generated/formats.h"

namespace opyard::ascend {

// For a format whose weight is (code - zero) * scale. aclnn multiplies by nibbles, so a byte that
// holds one number (a zero point, or an 8-bit code) is put together from its two:
// `(low * its low nibble + high * its high nibble) * whole`.
struct Nibbles {
  float low, high, whole;
};

// A specialisation defines `static constexpr Nibbles kNibbles`.
template <class Format>
struct Decoder;

}  // namespace opyard::ascend
