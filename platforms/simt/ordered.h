// Floats as integers that sort in the same order.
#pragma once

#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET {

constexpr uint32_t kSignBit = 1u << 31;

// Adding 0 makes the two zeros equal.
__device__ inline uint32_t ordered(float value) {
  const uint32_t bits = __float_as_uint(value + 0.f);
  return bits & kSignBit ? ~bits : bits | kSignBit;
}
__device__ inline float from_ordered(uint32_t key) {
  return __uint_as_float(key & kSignBit ? key ^ kSignBit : ~key);
}

__device__ inline float warp_peak(float value) { return from_ordered(warp_max(ordered(value))); }

}  // namespace opyard::OPYARD_TARGET
