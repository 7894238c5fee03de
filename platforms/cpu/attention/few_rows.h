// The product with the values for a few rows, as in decoding. Each value is used as it is read. The
// arithmetic is that of operand.h, so the bits are the same.
#pragma once

#include "platforms/cpu/attention/lookahead.h"
#include "platforms/cpu/attention/operand.h"
#include "platforms/cpu/registers.h"

namespace opyard::OPYARD_TARGET::attention {

constexpr int kFewRows = 4;

// sums += weights @ values, for kVectors vectors of channels from `channel` on.
template <int kRows, int kVectors, class T>
void add_some_values(Rows weights, const Block<T>& block, int channel, Lookahead<T>& shared_ahead,
                     Rows sums) {
  Lookahead<T> ahead = shared_ahead;  // so that it stays in registers
  Floats tile[kRows][kVectors];
  for (int r = 0; r < kRows; ++r) {
    for (int v = 0; v < kVectors; ++v) tile[r][v] = load(sums[r] + channel + v * kLanes);
  }
  for (int key = 0; key < block.count; ++key) {
    ahead.template fetch<kVectors * kLanes>();
    for (int v = 0; v < kVectors; ++v) {
      const Floats values = load(block.values[key] + channel + v * kLanes);
      for (int r = 0; r < kRows; ++r) {
        tile[r][v] = multiply_add(splat(weights[r][key]), values, tile[r][v]);
      }
    }
  }
  for (int r = 0; r < kRows; ++r) {
    for (int v = 0; v < kVectors; ++v) store(sums[r] + channel + v * kLanes, tile[r][v]);
  }
  shared_ahead = ahead;
}

// `width` is a multiple of 16.
template <int kRows, class T>
void add_values(Rows weights, const Block<T>& block, int width, Lookahead<T> ahead, Rows sums) {
  constexpr int kWide = kRows <= 2 || kRegisters == 32 ? 4 : 2;
  int channel = 0;
  for (; channel + kWide * kLanes <= width; channel += kWide * kLanes) {
    add_some_values<kRows, kWide>(weights, block, channel, ahead, sums);
  }
  for (; channel < width; channel += kLanes) {
    add_some_values<kRows, 1>(weights, block, channel, ahead, sums);
  }
}

}  // namespace opyard::OPYARD_TARGET::attention
