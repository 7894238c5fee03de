// The CPU's packed layout.
#pragma once

#include <cstring>

#include "ops/common/packer.h"

namespace opyard::OPYARD_TARGET {

// With a piece of one word, each vector lane follows one column, whatever the vector's width.
template <class Format>
using CpuRecord = Record<Format, sizeof(uint32_t)>;

inline uint32_t even_bytes(uint64_t eight) {
  eight &= 0x00FF00FF00FF00FF;
  eight = (eight | eight >> 8) & 0x0000FFFF0000FFFF;
  return eight | eight >> 16;
}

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

  static void split_codes(const uint8_t* codes, typename Record::Piece* pieces,
                          uint32_t& high_bits) {
    constexpr uint32_t kHighMasks = ((1 << Format::kHighBits) - 1) * 0x01010101;
    for (int piece = 0; piece < Record::kStepPieces; ++piece) {
      uint64_t eight;
      memcpy(&eight, codes + 8 * piece, sizeof eight);
      const uint32_t even = even_bytes(eight), odd = even_bytes(eight >> 8);
      const uint32_t low_bits = (even & 0x0F0F0F0F) | (odd & 0x0F0F0F0F) << 4;
      memcpy(&pieces[piece], &low_bits, sizeof low_bits);
      high_bits |= (even >> 4 & kHighMasks) << high_place(8 * piece);
      high_bits |= (odd >> 4 & kHighMasks) << high_place(8 * piece + 1);
    }
  }
};

template <class Format>
using CpuPacker = Packer<Format, CpuPacking<Format>>;

}  // namespace opyard::OPYARD_TARGET
