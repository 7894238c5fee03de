// Division by a number that the host knows. A GPU has no instruction for it, but a product and a
// shift give the same quotient.
#pragma once

#include "core/tensor.h"

namespace opyard {

class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int64_t divisor) : value_(greater(1, lesser(divisor, INT32_MAX))) {
    while (uint64_t{1} << shift_ < value_) ++shift_;
    multiplier_ = (((uint64_t{1} << shift_) - value_) << 32) / value_ + 1;
  }

  // `n` must be below 2^31.
  OPYARD_HOST_DEVICE uint32_t quotient(uint32_t n) const {
    return (uint32_t(uint64_t{n} * multiplier_ >> 32) + n) >> shift_;
  }
  OPYARD_HOST_DEVICE uint32_t remainder(uint32_t n) const { return n - quotient(n) * value_; }

 private:
  uint32_t value_ = 1, multiplier_ = 1, shift_ = 0;
};

}  // namespace opyard
