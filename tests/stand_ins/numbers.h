#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace stand_in {

// By arithmetic, so that it shares no trick with the kernels' own rounding.
struct BFloat16 {
  static constexpr uint32_t kExponent = 0x7F80'0000;  // of a float

  uint16_t bits;

  explicit BFloat16(float value) {
    if (std::isfinite(value)) {
      // The unit in the last place is the value's power of two, over 2^7.
      const float power =
          __builtin_bit_cast(float, __builtin_bit_cast(uint32_t, value) & kExponent);
      const double unit = std::max(power, FLT_MIN) / 128.;
      value = __builtin_rint(value / unit) * unit;
    }
    bits = __builtin_bit_cast(uint32_t, std::isnan(value) ? NAN : value) >> 16;
  }
  operator float() const { return __builtin_bit_cast(float, uint32_t{bits} << 16); }
};

// Through float, since a half that goes straight to double takes a slow library call.
template <class T>
double widened(T value) {
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    const volatile float single = value;
    return single;
  }
}

}  // namespace stand_in
