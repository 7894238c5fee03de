// What a file in formats/ gives the CPU's main loop, and what such files have in common.
#pragma once

#include "generated/formats.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {

// Decodes kLanes neighbouring columns of a record, for activations of type T. It has:
//
//   VectorDecoder(header, first column)
//   value(words, field)            the number that each word's code `field` stands for, before the
//                                  scale. It must be exact in bfloat16.
//   static scale(header, column)
//   static minimum(header, column) if the format has one
//   kDecodesPairs                  whether it has `pair(words, step)`, a quicker way for the
//                                  bfloat16 engine to get two values: see engines.h
template <class Format, class T>
class VectorDecoder;

// Gives q - z with no conversion: OR the code into the mantissa of 2^23, do the same to the zero
// point, and subtract. To save a shift, a code stays where it is in its half of the word. For a
// code at bit b, the mantissa is that of 2^(23 - b), in which bit b is worth 1.
template <int kBits>
Floats code_minus_zero(Words words, Words zeros, int field) {
  constexpr uint32_t kMask = (1 << kBits) - 1, kExponentBias = 127, kMantissaBits = 23;
  const uint32_t half = kBits * field / 16, bit = kBits * field % 16;
  const uint32_t exponent = (kExponentBias + kMantissaBits - bit) << kMantissaBits;
  const Words codes = (words >> (16 * half)) & (kMask << bit);
  return Floats(codes | exponent) - Floats((zeros << bit) | exponent);
}

// kLanes entries of a header, whose bits are those of T.
template <class T>
Floats load_halves(const uint16_t* entries) {
  return widen(read<Shorts>(entries), T{});
}

}  // namespace opyard::OPYARD_TARGET
