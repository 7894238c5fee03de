// A view of weights in the moe_wna16 layout, for the kernels of every platform.
#pragma once

#include "core/tensor.h"

namespace opyard {

struct Wna16 {
  uint8_t* qweight;
  uint16_t* scales;  // the bits of float16 or bfloat16 values
  uint8_t* qzeros;   // may be null
  int64_t rows, row_bytes, groups;
  int bit;

  Wna16(const Tensor& qweight, const Tensor& scales, const Tensor& qzeros, int bit)
      : qweight(qweight.as<uint8_t>()),
        scales(scales.as<uint16_t>()),
        qzeros(qzeros.as<uint8_t>()),
        rows(qweight.shape[1]),
        row_bytes(qweight.shape[2]),
        groups(scales.shape[2]),
        bit(bit) {}

  OPYARD_HOST_DEVICE uint8_t* row(int64_t expert, int64_t n) const {
    return qweight + (expert * rows + n) * row_bytes;
  }
  OPYARD_HOST_DEVICE uint16_t& scale(int64_t expert, int64_t n, int64_t group) const {
    return scales[(expert * rows + n) * groups + group];
  }
  OPYARD_HOST_DEVICE uint8_t& zero_byte(int64_t expert, int64_t n, int64_t group) const {
    return qzeros[(expert * ((rows * bit + 7) >> 3) + (n * bit >> 3)) * groups + group];
  }
  OPYARD_HOST_DEVICE int zero(int64_t expert, int64_t n, int64_t group) const {
    return qzeros ? field(zero_byte(expert, n, group), n) : 1 << (bit - 1);
  }

  // Value `at` of a run of values, given the byte that holds it.
  OPYARD_HOST_DEVICE int field(uint8_t byte, int64_t at) const {
    return byte >> (at * bit & 7) & ((1 << bit) - 1);
  }
};

}  // namespace opyard
