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

// Both vectors are cut into runs of kRun lanes, and `a`'s odd runs trade with `b`'s even ones.
template <int kRun>
constexpr int even_runs(int lane) {
  return lane & kRun ? kLanes + lane - kRun : lane;
}
template <int kRun>
constexpr int odd_runs(int lane) {
  return even_runs<kRun>(lane) + kRun;
}

}  // namespace lane_source

struct Pairs {
  Floats first, second;
};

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

template <int kRun = kLanes / 2>
__attribute__((always_inline)) inline void transpose(Floats (&rows)[kLanes]) {
#pragma GCC unroll 16
  for (int row = 0; row < kLanes; ++row) {
    if (row & kRun) continue;
    const Floats upper = rows[row], lower = rows[row + kRun];
    rows[row] = shuffle<lane_source::even_runs<kRun>>(upper, lower);
    rows[row + kRun] = shuffle<lane_source::odd_runs<kRun>>(upper, lower);
  }
  if constexpr (kRun > 1) transpose<kRun / 2>(rows);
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

// A NaN in `candidate` is passed over.
inline Floats raise_to(Floats highest, Floats candidate) {
  return candidate > highest ? candidate : highest;
}

inline float max_lanes(Floats x) { return reduce_lanes(x, raise_to); }

// A NaN stays one.
inline Floats clamp(Floats x, float low, float high) {
  x = x < low ? splat(low) : x;
  return x > high ? splat(high) : x;
}

}  // namespace opyard::OPYARD_TARGET
