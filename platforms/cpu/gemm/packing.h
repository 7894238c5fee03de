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
  static int high_place(int channel) { return channel * Format::kHighBits; }
};

template <class Format>
using CpuPacker = Packer<Format, CpuPacking<Format>>;

}  // namespace opyard::OPYARD_TARGET
