// The packed layout of the CUDA-like platforms.
#pragma once

#include "ops/common/packer.h"
#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET {

// A piece is a thread's widest load, which is 16 bytes, unless a group may be smaller than that.
template <class Format>
using DeviceRecord = Record<Format, (kStepChannels<Format> * Format::kBits < 128 ? 8 : 16)>;

// A piece's channels are taken in pairs, which are dealt in turn to the four lanes of a quad, as
// the matrix instructions want them. Each lane has a fourth of the piece. A pair takes the same
// field in both halves of that, so one shift and one mask make it two 16-bit numbers. With 4-bit
// codes and pieces of 16 bytes, lane t has word t, and the channels lie like this:
//
//   low half   2t      2t + 8   2t + 16   2t + 24
//   high half  2t + 1  2t + 9   2t + 17   2t + 25
template <class Format>
struct DevicePacking {
  using Record = DeviceRecord<Format>;
  static constexpr bool kSplitsParity = true, kShuffles = true;
  static constexpr int kPairs = Record::kPieceChannels / 8;  // that a lane has of a piece

  OPYARD_HOST_DEVICE static int place(int channel) {
    const int pair = channel / 2, half = channel % 2;
    const int lane = pair % 4, field = pair / 4;
    return (2 * lane + half) * kPairs + field;
  }

  // A pair's high bits take the same field in both halves of the word, too.
  OPYARD_HOST_DEVICE static int high_place(int channel) {
    return channel % 2 * 16 + channel / 2 * Format::kHighBits;
  }
};

template <class Format>
using DevicePacker = Packer<Format, DevicePacking<Format>>;

}  // namespace opyard::OPYARD_TARGET
