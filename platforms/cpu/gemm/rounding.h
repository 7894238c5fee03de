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
  // Absolute values compare as integers just as they do as floats, and a NaN is then the largest.
  const auto larger_bits = [](Floats a, Floats b) {
    return Floats(Ints(a) > Ints(b) ? Ints(a) : Ints(b));
  };
  Floats values[kVectors], peaks{};
  for (int v = 0; v < kVectors; ++v) {
    values[v] = load(from + v * kLanes);
    peaks = larger_bits(peaks, Floats(Words(values[v]) & 0x7FFFFFFF));
  }
  const float peak = reduce_lanes(peaks, larger_bits), divisor = peak == 0 ? 1 : peak;
  block.scale = peak < INFINITY ? peak / Int8Block::kLargestCode : NAN;

  // Adding 1.5 * 2^23 rounds to the nearest even integer, and leaves that in the low bits.
  constexpr float kRounder = 0x1.8p23f;
  int32_t codes[kChannels];
  Words halves[2] = {};
  for (int v = 0; v < kVectors; ++v) {
    const Floats shifted = values[v] / divisor * float{Int8Block::kLargestCode} + kRounder;
    memcpy(codes + v * kLanes, &shifted, sizeof shifted);
    halves[2 * v / kVectors] += Words(shifted) - Words(splat(kRounder));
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

  // A half's sum fits in 16 bits, so one pass over the lanes adds up both.
  const Words packed = halves[0] + (halves[1] << 16);
  const auto add_words = [](Floats a, Floats b) { return Floats(Words(a) + Words(b)); };
  const float both = reduce_lanes(Floats(packed), add_words);
  const int32_t first_half = int16_t(read<uint32_t>(&both));
  const int32_t second_half = int16_t((read<uint32_t>(&both) - first_half) >> 16);
  const auto write_sum = [&](int32_t sum, ActivationSum& to) {
    if (form.for_symmetric) {
      to.dot_start = -form.zero_byte * sum;
    } else {
      to.of_values = sum * block.scale;
    }
  };
  write_sum(first_half, block.half_sums[0]);
  write_sum(second_half, block.half_sums[1]);
  write_sum(first_half + second_half, block.sum);
}

}  // namespace opyard::OPYARD_TARGET
