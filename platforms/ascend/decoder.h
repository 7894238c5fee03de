// What a file in formats/ gives the kernels. weights.h says how the nibbles are read.
#pragma once

#include "generated/formats.h"

namespace opyard::ascend {

// For a format whose weight is (code - zero) * scale. A byte that holds one number, such as a zero
// point, is worth `(low * its low nibble + high * its high nibble) * whole`.
struct Nibbles {
  float low, high, whole;
};

// It has the format's `kNibbles`.
template <class Format>
struct Decoder;

}  // namespace opyard::ascend
