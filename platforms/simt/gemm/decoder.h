// What a file in formats/ gives the main loops, and what such files have in common.
#pragma once

#include "ops/common/panels.h"
#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET {

// The bits that the headers over a step have for one column. Fields that the format lacks are 0.
struct ColumnHeader {
  uint32_t scale, zero, minimum, subscale, subminimum, high_bits;

  // It only loads, so the main loops can call it well ahead of its use.
  template <class Format>
  __device__ static ColumnHeader of(Headers<Format> headers, int column) {
    ColumnHeader found{};
    found.scale = headers.group->scale[column];
    if constexpr (Format::kHasZero) found.zero = headers.group->zero[column];
    if constexpr (Format::kHasMinimum) found.minimum = headers.group->minimum[column];
    if constexpr (Format::kHasSubscale) found.subscale = headers.subgroup->subscale[column];
    if constexpr (Format::kHasSubminimum) found.subminimum = headers.subgroup->subminimum[column];
    if constexpr (Format::kHighBits > 0) found.high_bits = headers.subgroup->high_bits[column];
    return found;
  }
};

// Decodes one column, for activations of type T. A weight is value * scale + minimum. It has:
//
//   static value(header, code)  which must be exact in T
//   static scale(header)
//   static minimum(header)      if the format has one
template <class Format, class T>
struct ScalarDecoder;

// A format whose value is its code minus its zero point may say so, and is then decoded faster.
template <class Format>
constexpr bool kIsCodeMinusZero = false;

// A float with a sign, and with no infinity or NaN.
template <int kExponentBits, int kMantissaBits>
__device__ float small_float(uint32_t code) {
  constexpr int kSignBit = kExponentBits + kMantissaBits, kBias = (1 << (kExponentBits - 1)) - 1;
  constexpr float kLeastNormal = 1.f / (1 << (kBias - 1));
  const uint32_t size = code & ((1 << kSignBit) - 1);
  const float if_normal = __uint_as_float((size << (23 - kMantissaBits)) + ((127 - kBias) << 23));
  // A subnormal has no leading 1, and the exponent of the least normal number.
  const float found = size >> kMantissaBits ? if_normal : 2 * if_normal - kLeastNormal;
  return code >> kSignBit ? -found : found;
}

__device__ inline float e2m1(uint32_t code) { return small_float<2, 1>(code); }
__device__ inline float e4m3(uint32_t code) { return small_float<4, 3>(code); }

}  // namespace opyard::OPYARD_TARGET
