// What `softmax` and `layer_norm` share: several passes over one row at a time.
#pragma once

#include "platforms/cpu/cache_line.h"
#include "platforms/cpu/lanes.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {

// A larger output would not stay in the cache anyway, so it is written with streaming stores.
constexpr int64_t kLeastStreamedBytes = 32 << 20;

// Puts `padding` in all but the first `count` lanes.
inline Floats padded(Floats x, int64_t count, float padding) {
  if (count == kLanes) return x;
  return lane_numbers() < int32_t(count) ? x : splat(padding);
}

template <class T>
struct Row {
  const T* in;
  T* out;
  int64_t width;
  const T *next_in, *next_out;
  bool streams;  // whether `out` is written with streaming stores

  void store_at(int64_t at, Floats x, int64_t count) const {
    if (streams && count == kLanes) return stream_whole(out + at, x);
    store(out + at, x, count);
  }

  // Fetches the next row. The pass that computes the most should call this.
  void prefetch_at(int64_t at) const {
    constexpr int kIntoL2 = 2;
    if (!streams) __builtin_prefetch(next_out + at, 0, kIntoL2);
    __builtin_prefetch(next_in + at, 0, kIntoL2);
  }

  // Adds up `term(at, count)`. It does so in blocks, since one long sum would lose its small terms.
  template <class Term>
  float sum(Term term) const {
    constexpr int kBlock = 64 * kLanes;
    double total = 0;
    for (int64_t first = 0; first < width; first += kBlock) {
      Floats sums{};
      for_each_vector(first, lesser(first + kBlock, width), [&](int64_t at, int64_t count) {
        sums += padded(term(at, count), count, 0);
      });
      total += sum_lanes(sums);
    }
    return total;
  }
};

// Calls `body(Row<T>)` for each row of an operator from `input` to `out`.
template <class Op, class Body>
void for_each_row(const Op& op, const Context& context, Body body) {
  if (op.H == 0) return;
  with_float_type(op.input.dtype, [&](auto type) {
    using T = decltype(type);
    const Tensor &input = op.input, &out = op.out;
    const bool is_large = op.rows * op.H >= kLeastStreamedBytes / int64_t{sizeof(T)};
    // In place, a row has just been read into the cache, so streaming would save nothing.
    const bool may_stream = is_large && out.data != input.data;
    const auto run_rows = [&](int64_t first, int64_t end) {
      for (int64_t row = first; row < end; ++row) {
        const int64_t next = lesser(row + 1, op.rows - 1);
        T* const to = out.row<T>(row);
        const bool streams = may_stream && reinterpret_cast<uintptr_t>(to) % kCacheLineBytes == 0;
        body(Row<T>{input.row<T>(row), to, op.H, input.row<T>(next), out.row<T>(next), streams});
      }
      if (may_stream) finish_streaming();
    };
    parallel_for_runs(threads_for(context, op.rows * op.H), op.rows, run_rows);
  });
}

}  // namespace opyard::OPYARD_TARGET
