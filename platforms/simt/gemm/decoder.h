// What a file in formats/ gives the portable main loop.
#pragma once

#include "generated/formats.h"
#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET {

// Decodes one column of a record, for activations of type T. It has:
//
//   static of(header, column)
//   weight(code)  the weight that a code stands for, in float32
template <class Format, class T>
struct ScalarDecoder;

}  // namespace opyard::OPYARD_TARGET
