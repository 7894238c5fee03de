// Moves and tests across a vector's lanes, for any width.
#pragma once

#include <utility>

#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {

// Lane i of the result is lane `kSource(i)` of `a` followed by `b`. Compilers make it a shuffle.
template <int (*kSource)(int), size_t... kLane>
Floats shuffle(Floats a, Floats b, std::index_sequence<kLane...>) {
  return Floats{(kSource(kLane) < kLanes ? a : b)[kSource(kLane) % kLanes]...};
}
template <int (*kSource)(int)>
Floats shuffle(Floats a, Floats b) {
  return shuffle<kSource>(a, b, std::make_index_sequence<kLanes>());
}

namespace lane_source {

constexpr int even(int lane) { return 2 * lane; }
constexpr int odd(int lane) { return 2 * lane + 1; }
constexpr int low_pairs(int lane) { return lane / 2 + lane % 2 * kLanes; }
constexpr int high_pairs(int lane) { return low_pairs(lane) + kLanes / 2; }

// Shuffles are cheapest when they stay within groups of four lanes, or move whole groups.
constexpr int kGroup = 4;

constexpr int low_pairs_in_groups(int lane) {
  return lane / kGroup * kGroup + low_pairs(lane % kGroup);
}
constexpr int high_pairs_in_groups(int lane) { return low_pairs_in_groups(lane) + kGroup / 2; }
constexpr int even_groups(int lane) { return even(lane / kGroup) * kGroup + lane % kGroup; }
constexpr int odd_groups(int lane) { return even_groups(lane) + kGroup; }

}  // namespace lane_source

struct Pairs {
  Floats first, second;
};

// Each word holds two bfloat16s.
inline Pairs widen_bfloat16_pairs(Words words) {
  return {Floats(words << 16), Floats(words & 0xFFFF0000)};
}

// Both move min(count, kLanes) pairs, whose members alternate in memory.
template <class T>
Pairs load_pairs(const T* from, int64_t count) {
  const Floats low = load(from, 2 * count);
  const Floats high = 2 * count > kLanes ? load(from + kLanes, 2 * count - kLanes) : Floats{};
  return {shuffle<lane_source::even>(low, high), shuffle<lane_source::odd>(low, high)};
}

template <class T>
void store_pairs(T* to, Pairs pairs, int64_t count) {
  store(to, shuffle<lane_source::low_pairs>(pairs.first, pairs.second), 2 * count);
  if (2 * count <= kLanes) return;
  const Floats high = shuffle<lane_source::high_pairs>(pairs.first, pairs.second);
  store(to + kLanes, high, 2 * count - kLanes);
}

// Replaces each two rows that are `distance` apart with two shuffles of them.
template <int (*kUpper)(int), int (*kLower)(int)>
__attribute__((always_inline)) inline void shuffle_rows(Floats (&rows)[kLanes], int distance) {
#pragma GCC unroll 16
  for (int row = 0; row < kLanes; ++row) {
    if (row & distance) continue;
    const Floats upper = rows[row], lower = rows[row + distance];
    rows[row] = shuffle<kUpper>(upper, lower);
    rows[row + distance] = shuffle<kLower>(upper, lower);
  }
}

// First the groups of four lanes are transposed as wholes, and then each 4 x 4 square of lanes.
__attribute__((always_inline)) inline void transpose(Floats (&rows)[kLanes]) {
  using namespace lane_source;
  if constexpr (kLanes >= 8) shuffle_rows<even_groups, odd_groups>(rows, 4);
  if constexpr (kLanes >= 16) shuffle_rows<even_groups, odd_groups>(rows, 8);
  shuffle_rows<low_pairs_in_groups, high_pairs_in_groups>(rows, 2);
  shuffle_rows<low_pairs_in_groups, high_pairs_in_groups>(rows, 1);
}

inline Ints lane_numbers() {
  Ints numbers;
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

// `mask` is the result of a comparison.
inline bool any_lane(Ints mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask(__m512i(mask), __m512i(mask)) != 0;
#elif defined(__AVX2__)
  return _mm256_movemask_ps(__m256(mask)) != 0;
#else
  int32_t any = 0;
  for (int lane = 0; lane < kLanes; ++lane) any |= mask[lane];
  return any != 0;
#endif
}

// Only `candidate` may be NaN.
inline Floats max_ignoring_nan(Floats highest, Floats candidate) {
  return candidate > highest ? candidate : highest;
}

inline float max_lanes(Floats x) { return reduce_lanes(x, max_ignoring_nan); }

// It keeps a NaN.
inline Floats clamp(Floats x, float low, float high) {
  x = x < low ? splat(low) : x;
  return x > high ? splat(high) : x;
}

}  // namespace opyard::OPYARD_TARGET
