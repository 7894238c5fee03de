// Reads keys so that each lane follows one key.
#pragma once

#include "platforms/cpu/lanes.h"

namespace opyard::OPYARD_TARGET::attention {

// The channels that one transposition serves.
template <class T>
constexpr int kSquareChannels = std::is_same_v<T, BFloat16> ? 2 * kLanes : kLanes;

// Both call `visit(i, vector)` for channel `first + i` of kLanes keys, in order. They take
// kSquareChannels of them, or `left` if that is less. `left` is a multiple of 16.
template <class Visit>
__attribute__((always_inline)) inline void visit_channels(const Float16* const* keys, int first,
                                                          int /*left*/, Visit visit) {
  Floats square[kLanes];
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) square[i] = load(keys[i] + first);
  transpose(square);
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) visit(i, square[i]);
}

// A bfloat16 is the upper half of a float32, so two channels can share a lane until they have been
// transposed, which halves the shuffles.
template <class Visit>
__attribute__((always_inline)) inline void visit_channels(const BFloat16* const* keys, int first,
                                                          int left, Visit visit) {
  const bool is_half_a_vector = kLanes == 16 && left == 16;
  Floats square[kLanes] = {};
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) {
    if (is_half_a_vector) {
      memcpy(&square[i], keys[i] + first, sizeof(Floats) / 2);
    } else {
      square[i] = read<Floats>(keys[i] + first);
    }
  }
  transpose(square);
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) {
    if (is_half_a_vector && i == kLanes / 2) return;
    visit(2 * i, Floats(Words(square[i]) << 16));
    visit(2 * i + 1, Floats(Words(square[i]) & 0xFFFF0000));
  }
}

}  // namespace opyard::OPYARD_TARGET::attention
