#pragma once

#include "platforms/nvidia/gemm/decoder.h"
#include "platforms/simt/formats/iq4_xs.h"

namespace opyard::nvidia {

template <class T>
struct PairDecoder<Iq4_xs, T> : ScalarDecoder<Iq4_xs, T> {
  __device__ static Pair<T> values(const ColumnHeader&,
                                   uint32_t codes) {  // A byte shuffle picks from 8 levels, and a
                                                      // code's top bit says from which 8.
    constexpr uint32_t kLevels[] = {iq4_levels(0), iq4_levels(1), iq4_levels(2), iq4_levels(3)};
    const uint32_t places = (codes & 0x7) | ((codes >> 8) & 0x700);
    const uint32_t low = __byte_perm(kLevels[0], kLevels[1], places);
    const uint32_t high = __byte_perm(kLevels[2], kLevels[3], places);
    const uint32_t is_high = ((codes >> 3) & kBothHalves) * 0xFF;
    return signed_bytes<T>((high & is_high) | (low & ~is_high));
  }
  __device__ static Pair<T> weights(const ColumnHeader& header, Pair<T> values) {
    return scaled<T>(values, PairDecoder::scale(header));
  }
};

}  // namespace opyard::nvidia
