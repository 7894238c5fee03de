// The element that `fill` writes. The host works it out, so a kernel only repeats its bytes.
#pragma once

#include <cmath>

#include "ops/common/dtypes.h"

namespace opyard {

// The nearest number of an IEEE-like format. A tie goes to the even one.
inline uint64_t float_bits(double value, int exponent_bits, int mantissa_bits) {
  const int64_t sign_bit = int64_t{1} << (exponent_bits + mantissa_bits);
  const int64_t infinity = sign_bit - (int64_t{1} << mantissa_bits);
  const int64_t sign = std::signbit(value) ? sign_bit : 0;
  if (std::isnan(value)) return sign_bit - 1;
  if (std::isinf(value)) return sign | infinity;
  if (value == 0) return sign;

  // A subnormal has the least exponent. A normal's leading 1 carries into the exponent's field.
  const int least_exponent = 2 - (1 << (exponent_bits - 1));
  const int64_t exponent = greater(std::ilogb(value), least_exponent);
  const int64_t mantissa = std::nearbyint(std::ldexp(std::fabs(value), mantissa_bits - exponent));
  const int64_t size = ((exponent - least_exponent) << mantissa_bits) + mantissa;
  // float8_e4m3fn has numbers where the others have an infinity, and the checks keep it in range.
  const bool has_infinity = exponent_bits > 4;
  return sign | (has_infinity ? lesser(size, infinity) : size);
}

// The element is in the low bytes.
inline uint64_t bits_to_fill(double value, DType dtype) {
  switch (dtype) {
    case DType::float32:
      return float_bits(value, 8, 23);
    case DType::bfloat16:
      return float_bits(value, 8, 7);
    case DType::float16:
      return float_bits(value, 5, 10);
    case DType::float8_e5m2:
      return float_bits(value, 5, 2);
    case DType::float8_e4m3fn:
      return float_bits(value, 4, 3);
    case DType::boolean:
    case DType::uint8:
    case DType::int8:
    case DType::int32:
    case DType::uint32:
    case DType::int64:
      return int64_t(value);
    default:
      refuse_dtype(dtype, "the usual integer and float types");
  }
}

}  // namespace opyard
