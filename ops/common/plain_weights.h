// A view of quantised weights that are not packed: the moe_wna16 layout, in which callers hold
// them.
#pragma once

#include "core/error.h"
#include "core/tensor.h"
#include "generated/formats.h"
#include "ops/common/dtypes.h"

namespace opyard {

template <class Format>
struct PlainWeights {
  static constexpr int kBits = Format::kBits, kCodesPerByte = 8 / kBits;
  static constexpr int kDefaultZero = 1 << (kBits - 1);
  static_assert(kBits == 4 || kBits == 8, "codes must not cross bytes");

  uint8_t* qweight;
  uint16_t* scales;    // the bits of float16 or bfloat16 values
  uint8_t* qzeros;     // may be null
  uint16_t* minimums;  // like `scales`, and may be null
  int64_t outputs, row_bytes, groups;

  PlainWeights(const Tensor& qweight, const Tensor& scales, const Tensor& qzeros,
               const Tensor& minimums = {})
      : qweight(qweight.as<uint8_t>()),
        scales(scales.as<uint16_t>()),
        qzeros(qzeros.as<uint8_t>()),
        minimums(minimums.as<uint16_t>()),
        outputs(qweight.shape[1]),
        row_bytes(qweight.shape[2]),
        groups(scales.shape[2]) {
    if (scales.dtype != DType::float16 && scales.dtype != DType::bfloat16) {
      refuse_dtype(scales.dtype, "float16 or bfloat16 scales");
    }
  }

  // The codes of output n.
  OPYARD_HOST_DEVICE uint8_t* row(int64_t expert, int64_t n) const {
    return qweight + (expert * outputs + n) * row_bytes;
  }
  OPYARD_HOST_DEVICE uint16_t& scale(int64_t expert, int64_t n, int64_t group) const {
    return scales[(expert * outputs + n) * groups + group];
  }
  OPYARD_HOST_DEVICE uint16_t& minimum(int64_t expert, int64_t n, int64_t group) const {
    return minimums[(expert * outputs + n) * groups + group];
  }

  // At 4 bits, two neighbouring outputs keep their zero points in one byte.
  OPYARD_HOST_DEVICE uint8_t& zero_byte(int64_t expert, int64_t n, int64_t group) const {
    const int64_t zero_rows = ceil_div(outputs, kCodesPerByte);
    return qzeros[(expert * zero_rows + n / kCodesPerByte) * groups + group];
  }
  OPYARD_HOST_DEVICE int zero(int64_t expert, int64_t n, int64_t group) const {
    return qzeros ? code_in(zero_byte(expert, n, group), n) : kDefaultZero;
  }

  // Code `index` of a run of codes starts at this bit of its byte.
  OPYARD_HOST_DEVICE static int shift_of(uint64_t index) { return index % kCodesPerByte * kBits; }

  // Code `index` of a run of codes, given the byte that holds it.
  OPYARD_HOST_DEVICE static int code_in(uint8_t byte, uint64_t index) {
    return (byte >> shift_of(index)) & ((1 << kBits) - 1);
  }
};

// Calls `body(Int4{})` or `body(Int8{})`, for an operator that names its format by `bit`.
template <class Formats, class Body>
void with_integer_format(Formats formats, int64_t bit, Body body) {
  with_format(formats, integer_format(bit), [&](auto format) {
    constexpr Format kFormat = decltype(format)::kFormat;
    if constexpr (kFormat == Format::int4 || kFormat == Format::int8) {
      body(format);
    } else {
      fail(OPYARD_UNSUPPORTED_ERROR, "bit: %d names no integer format", int(bit));
    }
  });
}

}  // namespace opyard
