// What a file in formats/ gives the kernels.
#pragma once

#include "generated/formats.h"

namespace opyard::cambricon {

// For a format whose weight is (code - zero) * scale. A specialisation defines `kBits`.
template <class Format>
struct IntegerCodes;

}  // namespace opyard::cambricon
