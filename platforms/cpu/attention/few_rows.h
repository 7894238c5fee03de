// Both products for a few rows, as in decoding. Each key and value is used as it is read. The
// arithmetic is that of operand.h, so the bits are the same.
#pragma once

#include "platforms/cpu/attention/operand.h"
#include "platforms/cpu/registers.h"

namespace opyard::OPYARD_TARGET::attention {

constexpr int kFewRows = 4;

// scores = queries @ keys.
template <int kRows, class T>
__attribute__((noinline)) void score_keys(Rows queries, const Block<T>& block, const Block<T>& next,
                                          int width, Rows scores) {
#pragma GCC unroll 1
  for (int key = 0; key < kBlockKeys; key += kLanes) {
    Floats sums[kRows] = {};
    visit_channels(block.keys + key, next.keys + key, 0, width, [&](int64_t channel, Floats keys) {
      for (int r = 0; r < kRows; ++r) {
        sums[r] = multiply_add(splat(queries[r][channel]), keys, sums[r]);
      }
    });
    for (int r = 0; r < kRows; ++r) store(scores[r] + key, sums[r]);
  }
}

// sums += weights @ values, for kPairs pairs of vectors from `channel` on. A pair holds the even
// and the odd ones of its channels, since bfloat16 is quicker to widen that way.
template <int kRows, int kPairs>
__attribute__((noinline)) void add_paired_values(Rows weights, const Block<BFloat16>& block,
                                                 const Block<BFloat16>& next, int channel,
                                                 Rows sums) {
  constexpr int kPairWidth = 2 * kLanes;
  Pairs tile[kRows][kPairs];
  for (int r = 0; r < kRows; ++r) {
    for (int p = 0; p < kPairs; ++p) {
      tile[r][p] = load_pairs(sums[r] + channel + p * kPairWidth, kLanes);
    }
  }
#pragma GCC unroll 4
  for (int key = 0; key < block.count; ++key) {
    const BFloat16* value = opaque(block.values[key] + channel);
    prefetch_channels<kPairs * kPairWidth>(opaque(next.values[key] + channel));
    for (int p = 0; p < kPairs; ++p) {
      const Pairs values = widen_bfloat16_pairs(read<Words>(value + p * kPairWidth));
      for (int r = 0; r < kRows; ++r) {
        const Floats weight = splat(weights[r][key]);
        tile[r][p].first = multiply_add(weight, values.first, tile[r][p].first);
        tile[r][p].second = multiply_add(weight, values.second, tile[r][p].second);
      }
    }
  }
  for (int r = 0; r < kRows; ++r) {
    for (int p = 0; p < kPairs; ++p) {
      store_pairs(sums[r] + channel + p * kPairWidth, tile[r][p], kLanes);
    }
  }
}

// sums += weights @ values, for kVectors vectors of channels from `channel` on.
template <int kRows, int kVectors, class T>
void add_some_values(Rows weights, const Block<T>& block, const Block<T>& next, int channel,
                     Rows sums) {
  Floats tile[kRows][kVectors];
  for (int r = 0; r < kRows; ++r) {
    for (int v = 0; v < kVectors; ++v) tile[r][v] = load(sums[r] + channel + v * kLanes);
  }
  for (int key = 0; key < block.count; ++key) {
    prefetch_channels<kVectors * kLanes>(next.values[key] + channel);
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
}

// `width` is a multiple of 16.
template <int kRows, class T>
void add_values(Rows weights, const Block<T>& block, const Block<T>& next, int width, Rows sums) {
  constexpr int kWide = kRows <= 2 || kRegisters == 32 ? 4 : 2;
  int channel = 0;
  for (; channel + kWide * kLanes <= width; channel += kWide * kLanes) {
    if constexpr (std::is_same_v<T, BFloat16>) {
      add_paired_values<kRows, kWide / 2>(weights, block, next, channel, sums);
    } else {
      add_some_values<kRows, kWide>(weights, block, next, channel, sums);
    }
  }
  for (; channel < width; channel += kLanes) {
    add_some_values<kRows, 1>(weights, block, next, channel, sums);
  }
}

}  // namespace opyard::OPYARD_TARGET::attention
