// Rounds activations to int8, as ops/common/activations.py does.
#pragma once

#include <algorithm>

#include "platforms/cpu/gemm/multiplier.h"
#include "platforms/cpu/lanes.h"

namespace opyard::OPYARD_TARGET {

// Takes Int8Block::kChannels values.
template <class T>
void round_block(const T* from, RowForm form, Int8Block& block) {
  constexpr int kChannels = Int8Block::kChannels, kVectors = kChannels / kLanes;
  Floats values[kVectors], peaks{};
  Ints not_finite{};
  for (int v = 0; v < kVectors; ++v) {
    values[v] = load(from + v * kLanes);
    const Floats magnitudes = Floats(Words(values[v]) & 0x7FFFFFFF);
    peaks = max_ignoring_nan(peaks, magnitudes);
    not_finite |= ~(magnitudes < INFINITY);
  }
  const bool is_finite = !any_lane(not_finite);
  const float peak = max_lanes(peaks), divisor = peak == 0 ? 1 : peak;
  block.scale = is_finite ? peak / Int8Block::kLargestCode : NAN;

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
  if (form.for_nibbles) {
    for (int8_t* at = block.codes; at < block.codes + kChannels; at += 16) {
      using Codes = int8_t __attribute__((vector_size(16)));
      const Codes c = read<Codes>(at);
      const Codes evens_first = {c[0], c[2],  c[4],  c[6],  c[1], c[3],  c[5],  c[7],
                                 c[8], c[10], c[12], c[14], c[9], c[11], c[13], c[15]};
      memcpy(at, &evens_first, sizeof evens_first);
    }
  }

  const float first_half = sum_lanes(halves[0]), second_half = sum_lanes(halves[1]);
  const auto write_sum = [&](float sum, ActivationSum& to) {
    if (form.for_symmetric) {
      to.dot_start = is_finite ? -form.zero_byte * int32_t(sum) : 0;  // no integer stands for NaN
    } else {
      to.of_values = sum * block.scale;
    }
  };
  write_sum(first_half, block.half_sums[0]);
  write_sum(second_half, block.half_sums[1]);
  write_sum(first_half + second_half, block.sum);
}

}  // namespace opyard::OPYARD_TARGET
