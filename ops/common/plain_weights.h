// A view of quantised weights that are not packed: the plain tensors, in which callers hold them.
#pragma once

#include "core/error.h"
#include "ops/common/dtypes.h"
#include "ops/common/panels.h"

namespace opyard {

template <class Format>
struct PlainWeights {
  using ScaleBits = typename Format::ScaleBits;

  // Codes of 5 and 6 bits take a byte each.
  static constexpr int kBits = bits_of(Format::kFormat), kCodesPerByte = 8 / kBits;
  static constexpr int kDefaultZero = 1 << (kBits - 1);

  uint8_t* qweight;
  ScaleBits* scales;
  // Each of these may be null.
  uint8_t* qzeros;
  ScaleBits* minimums;
  uint8_t *subscales, *subminimums;
  int64_t outputs, row_bytes, groups;

  PlainWeights(const Tensor& qweight, const Tensor& scales, const Tensor& qzeros,
               const Tensor& minimums = {}, const Tensor& subscales = {},
               const Tensor& subminimums = {})
      : qweight(qweight.as<uint8_t>()),
        scales(scales.as<ScaleBits>()),
        qzeros(qzeros.as<uint8_t>()),
        minimums(minimums.as<ScaleBits>()),
        subscales(subscales.as<uint8_t>()),
        subminimums(subminimums.as<uint8_t>()),
        outputs(qweight.shape[1]),
        row_bytes(qweight.shape[2]),
        groups(scales.shape[2]) {
    if (scales.dtype != scales_dtype(Format::kFormat, DType::float16) &&
        scales.dtype != scales_dtype(Format::kFormat, DType::bfloat16)) {
      refuse_dtype(scales.dtype, "the scales of this format");
    }
  }

  // The codes of output n.
  OPYARD_HOST_DEVICE uint8_t* row(int64_t expert, int64_t n) const {
    return qweight + (expert * outputs + n) * row_bytes;
  }
  OPYARD_HOST_DEVICE ScaleBits& scale(int64_t expert, int64_t n, int64_t group) const {
    return scales[(expert * outputs + n) * groups + group];
  }
  OPYARD_HOST_DEVICE ScaleBits& minimum(int64_t expert, int64_t n, int64_t group) const {
    return minimums[(expert * outputs + n) * groups + group];
  }

  // Where `subscales` and `subminimums` have the first subgroup of output n.
  OPYARD_HOST_DEVICE int64_t first_subgroup(int64_t expert, int64_t n) const {
    return (expert * outputs + n) * (row_bytes * kCodesPerByte / kStepChannels<Format>);
  }

  // At 4 bits, two neighbouring outputs keep their zero points in one byte.
  OPYARD_HOST_DEVICE uint8_t& zero_byte(int64_t expert, int64_t n, int64_t group) const {
    const int64_t zero_rows = ceil_div(outputs, kCodesPerByte);
    return qzeros[(expert * zero_rows + n / kCodesPerByte) * groups + group];
  }
  OPYARD_HOST_DEVICE int zero(int64_t expert, int64_t n, int64_t group) const {
    return qzeros ? code_in(zero_byte(expert, n, group), n) : kDefaultZero;
  }

  // Code `index` of a run of codes, given the byte that holds it.
  OPYARD_HOST_DEVICE static int code_in(uint8_t byte, uint64_t index) {
    return (byte >> shift_of<kBits>(index)) & ((1 << kBits) - 1);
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
