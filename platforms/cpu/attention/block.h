// The keys and values that the main loop takes at a time.
//
// The hardware's prefetcher cannot follow a block table, so every loop that reads a block
// prefetches the same part of the next one. Fetching it all in one burst would stall the core.
#pragma once

#include "platforms/cpu/attention/attention.h"
#include "platforms/cpu/cache_line.h"

namespace opyard::OPYARD_TARGET::attention {

constexpr int kMaxKeyWidth = 576;
constexpr int kBlockKeys = 64;
static_assert(kPieceKeys % kBlockKeys == 0);

// A key that is left out points at zeros, so that nothing in its place is read.
template <class T>
struct Block {
  static constexpr int32_t kLeftOut = -1;
  static constexpr T kZeros[kMaxKeyWidth] = {};

  const T* keys[kBlockKeys];
  const T* values[kBlockKeys];
  int32_t positions[kBlockKeys];
  int count;  // all keys from here on are left out
};

template <int kChannels, class T>
__attribute__((always_inline)) inline void prefetch_channels(const T* first) {
  constexpr int kChannelsInALine = kCacheLineBytes / sizeof(T);
  for (int i = 0; i < kChannels; i += kChannelsInALine) __builtin_prefetch(first + i);
}

}  // namespace opyard::OPYARD_TARGET::attention
