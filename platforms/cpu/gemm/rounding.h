// Rounds activations to int8, as ops/common/activations.py does.
#pragma once

#include <algorithm>

#include "platforms/cpu/gemm/multiplier.h"
#include "platforms/cpu/lanes.h"

namespace opyard::OPYARD_TARGET {

// Takes Int8Block::kChannels values. `for_nibbles` says that the weights' codes have 4 bits.
template <class T>
void round_block(const T* from, bool for_nibbles, Int8Block& block) {
  constexpr int kChannels = Int8Block::kChannels, kVectors = kChannels / kLanes;
  Floats values[kVectors], peaks{};
  Ints not_finite{};
  for (int v = 0; v < kVectors; ++v) {
    values[v] = load(from + v * kLanes);
    const Floats sizes = Floats(Words(values[v]) & 0x7FFFFFFF);
    peaks = raise_to(peaks, sizes);
    not_finite |= ~(sizes < INFINITY);
  }
  const float peak = max_lanes(peaks), divisor = peak == 0 ? 1 : peak;
  block.scale = any_lane(not_finite) ? NAN : peak / Int8Block::kLargestCode;

  // Adding 1.5 * 2^23 rounds to the nearest even integer, and leaves that in the low bits.
  constexpr float kRounder = 0x1.8p23f;
  int32_t codes[kChannels];
  Floats halves[2] = {};
  for (int v = 0; v < kVectors; ++v) {
    const Floats shifted = values[v] / divisor * float{Int8Block::kLargestCode} + kRounder;
    memcpy(codes + v * kLanes, &shifted, sizeof shifted);
    halves[2 * v / kVectors] += shifted - kRounder;
  }
  for (int i = 0; i < kChannels; ++i) block.codes[i] = int8_t(codes[i]);
  if (for_nibbles) {
    for (int8_t* at = block.codes; at < block.codes + kChannels; at += 16) {
      using Codes = int8_t __attribute__((vector_size(16)));
      const Codes c = read<Codes>(at);
      const Codes evens_first = {c[0], c[2],  c[4],  c[6],  c[1], c[3],  c[5],  c[7],
                                 c[8], c[10], c[12], c[14], c[9], c[11], c[13], c[15]};
      memcpy(at, &evens_first, sizeof evens_first);
    }
  }

  const float first_half = sum_lanes(halves[0]), second_half = sum_lanes(halves[1]);
  block.half_sums[0] = first_half * block.scale;
  block.half_sums[1] = second_half * block.scale;
  block.sum = (first_half + second_half) * block.scale;
}

}  // namespace opyard::OPYARD_TARGET
