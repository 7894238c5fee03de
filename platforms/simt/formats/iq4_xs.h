#pragma once

#include "ops/formats/iq4_xs/levels.h"
#include "platforms/simt/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

template <class T>
struct ScalarDecoder<Iq4_xs, T> {
  __device__ static float value(const ColumnHeader&, int code) {
    constexpr uint64_t kLow = iq4_levels(0) | uint64_t{iq4_levels(1)} << 32;
    constexpr uint64_t kHigh = iq4_levels(2) | uint64_t{iq4_levels(3)} << 32;
    return int8_t((code < 8 ? kLow : kHigh) >> (code % 8 * 8));
  }
  __device__ static float scale(const ColumnHeader& header) {
    return int8_t(header.subscale) * widen<Float16>(header.scale);
  }
};

}  // namespace opyard::OPYARD_TARGET
