// Packed weights. An expert has three parts, in each of which N is padded to whole panels:
//
//   codes   [N, K], as in the plain layout
//   scales  [G, N]
//   zeros   [G, N], each minus 128, as an int8
#pragma once

#include "generated/decoders/cambricon.h"
#include "ops/common/dtypes.h"
#include "ops/common/panels.h"
#include "vendor.h"

namespace opyard::cambricon {

constexpr int kZeroOffset = 128;

struct Weights {
  Weights(const Tensor& packed, const Layout& layout)
      : data(packed.as<uint8_t>()),
        dtype(layout.dtype),
        gated(layout.gated),
        outputs(packed.shape[1] * kPanelWidth),
        groups(packed.shape[2]),
        group_size(layout.group_size),
        channels(groups * group_size) {
    with_format(CambriconFormats{}, layout.format,
                [&](auto format) { bits = IntegerCodes<decltype(format)>::kBits; });
    row_bytes = channels * bits / 8;
    const bool has_halves = dtype == DType::float16 || dtype == DType::bfloat16;
    if (!has_halves) refuse_dtype(dtype, "float16 or bfloat16");
  }

  // The packed row of output n. A gated panel has 32 outputs of the gate and the matching 32 of up.
  __mlu_device__ int64_t place_of(int64_t n) const {
    if (!gated) return n;
    const int64_t half = n / (outputs / 2), within_half = n % (outputs / 2);
    return within_half / kGateWidth * kPanelWidth + half * kGateWidth + within_half % kGateWidth;
  }

  __mlu_device__ uint8_t* codes(int64_t expert, int64_t place) const {
    const int64_t header_bytes = groups * (sizeof(uint16_t) + sizeof(int8_t));
    return data + expert * outputs * (row_bytes + header_bytes) + place * row_bytes;
  }
  __mlu_device__ uint16_t* scales(int64_t expert, int64_t group) const {
    return (uint16_t*)codes(expert, outputs) + group * outputs;
  }
  __mlu_device__ int8_t* zeros(int64_t expert, int64_t group) const {
    return (int8_t*)scales(expert, groups) + group * outputs;
  }

  uint8_t* data;
  DType dtype;  // of the scales
  bool gated;
  int bits = 0;
  int64_t outputs, groups, group_size, channels, row_bytes;
};

// Code `index` of a run of codes. `set_code` needs its bits to be clear.
__mlu_func__ int code_in(const uint8_t* codes, int64_t index, int bits) {
  return bits == 4 ? code_at<4>(codes, index) : codes[index];
}
__mlu_func__ void set_code(uint8_t* codes, int64_t index, int bits, int code) {
  codes[index * bits / 8] |= code << (index * bits % 8);
}

}  // namespace opyard::cambricon
