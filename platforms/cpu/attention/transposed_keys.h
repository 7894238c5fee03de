// Reads keys so that each lane follows one key.
#pragma once

#include "platforms/cpu/attention/block.h"
#include "platforms/cpu/lanes.h"
#include "platforms/cpu/registers.h"

namespace opyard::OPYARD_TARGET::attention {

// Calls `visit(i, vector)` for channel `first + i` of kLanes keys, for i up to kChannels.
template <int kChannels, class T, class Visit>
__attribute__((always_inline)) inline void visit_square(const T* const* keys,
                                                        const T* const* next_keys, int first,
                                                        Visit visit) {
  // A bfloat16 is the upper half of a float32, so two channels can share a lane until they have
  // been transposed, which halves the shuffles.
  constexpr bool kIsPaired = kChannels == 2 * kLanes;
  Floats square[kLanes];
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) {
    square[i] = kIsPaired ? read<Floats>(keys[i] + first) : load(keys[i] + first);
  }
  transpose(square);
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) {
    __builtin_prefetch(next_keys[i] + first);
    if constexpr (kIsPaired) {
      const Pairs channels = widen_bfloat16_pairs(Words(square[i]));
      visit(2 * i, channels.first);
      visit(2 * i + 1, channels.second);
    } else {
      visit(i, square[i]);
    }
  }
}

// Calls `visit(channel, vector)` for channels `first` to `end - 1` of kLanes keys, in order. Their
// number is a multiple of 16.
template <class T, class Visit>
__attribute__((always_inline)) inline void visit_channels(const T* const* keys,
                                                          const T* const* next_keys, int64_t first,
                                                          int64_t end, Visit visit) {
  constexpr int kChannels = std::is_same_v<T, BFloat16> ? 2 * kLanes : kLanes;
  int64_t start = first;
  const auto visit_from_start = [&](int i, Floats vector) { visit(start + i, vector); };
  for (; start + kChannels <= end; start += kChannels) {
    visit_square<kChannels>(opaque(keys), opaque(next_keys), start, visit_from_start);
  }
  if constexpr (kChannels > 16) {
    if (start < end) visit_square<kLanes>(keys, next_keys, start, visit_from_start);
  }
}

}  // namespace opyard::OPYARD_TARGET::attention
