// Rotary embedding, with a warp for each head.
#pragma once

#include "platforms/simt/heads.h"

namespace opyard::OPYARD_TARGET {

// Spreads the heads of all the tokens over a grid's warps.
struct HeadGrid {
  int64_t tokens, heads;

  int64_t blocks() const { return blocks_for(ceil_div(tokens * heads, kWarps)); }

  // All of a warp's lanes call `visit(token, head)` together.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    const int64_t warps = all_threads() / kWarpSize;
    for (int64_t at = first_thread() / kWarpSize; at < tokens * heads; at += warps) {
      visit(at / heads, at % heads);
    }
  }
};

// A lane has only a few columns, so these loops are not unrolled: that would cost registers.
struct Rotary {
  const int64_t* positions;
  const float* table;
  int64_t table_rows, pairs;
  bool is_neox;

  template <class Op>
  explicit Rotary(const Op& op)
      : positions(op.positions.template as<int64_t>()),
        table(op.cos_sin_cache.template as<float>()),
        table_rows(op.P),
        pairs(op.R / 2),
        is_neox(op.is_neox) {}

  // Rotates the numbers that `read(column)` gives into `out`, and returns how many they are: none
  // if the token's position is not in the table. A lane writes only the columns that it has read.
  template <class T, class Read>
  __device__ int64_t rotate(int64_t token, Read read, T* out) const {
    const int64_t position = positions[token];
    if (position < 0 || position >= table_rows) return 0;
    const float* cosines = table + position * 2 * pairs;
#pragma unroll 1
    for (int64_t pair = threadIdx.x % kWarpSize; pair < pairs; pair += kWarpSize) {
      const int64_t first = is_neox ? pair : 2 * pair, second = first + (is_neox ? pairs : 1);
      const float x = read(first), y = read(second);
      const float cosine = cosines[pair], sine = cosines[pairs + pair];
      out[first] = from_float<T>(x * cosine - y * sine);
      out[second] = from_float<T>(y * cosine + x * sine);
    }
    return 2 * pairs;
  }
};

}  // namespace opyard::OPYARD_TARGET
