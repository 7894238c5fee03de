// The CPU's packed layout.
#pragma once

#include "ops/common/packer.h"

namespace opyard::OPYARD_TARGET {

// With a piece of one word, each vector lane follows one column, whatever the vector's width.
template <class Format>
using CpuRecord = Record<Format, sizeof(uint32_t)>;

template <class Format>
struct CpuPacking {
  using Record = CpuRecord<Format>;
  static constexpr bool kSplitsParity = false, kShuffles = false;

  static int place(int channel) { return channel; }

  // High bits lie in the same byte of their word as the code's low bits do in theirs, so that one
  // shift and one mask join four codes.
  static constexpr int high_place(int channel) {
    const int piece = channel / 8, byte = channel % 8 / 2, nibble = channel % 2;
    return 8 * byte + (2 * piece + nibble) * Format::kHighBits;
  }
};

template <class Format>
using CpuPacker = Packer<Format, CpuPacking<Format>>;

}  // namespace opyard::OPYARD_TARGET
