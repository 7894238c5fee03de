// What `softmax` and `layer_norm` share: several passes over one row at a time.
#pragma once

#include "platforms/cpu/lanes.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {

template <class T>
struct Row {
  const T* in;
  T* out;
  int64_t width;
  const T* next_in;

  Floats load_at(int64_t at) const { return load(in + at, width - at); }
  void store_at(int64_t at, Floats x) const { store(out + at, x, width - at); }

  // For a pass that only computes: it keeps memory busy with what the next two passes need.
  void prefetch_at(int64_t at) const {
    constexpr int kIntoL2 = 2;
    __builtin_prefetch(out + at, 0, kIntoL2);
    __builtin_prefetch(next_in + at, 0, kIntoL2);
  }

  // Puts `padding` in the lanes that lie past the end of the row.
  Floats padded(int64_t at, Floats x, float padding) const {
    if (at + kLanes <= width) return x;
    return lane_numbers() < int32_t(width - at) ? x : splat(padding);
  }

  // Adds up `term(at)`. It does so in blocks, since one long sum would lose its small terms.
  template <class Term>
  float sum(Term term) const {
    constexpr int kBlock = 64 * kLanes;
    double total = 0;
    for (int64_t first = 0; first < width; first += kBlock) {
      Floats sums{};
      for (int64_t at = first, end = lesser(first + kBlock, width); at < end; at += kLanes) {
        sums += padded(at, term(at), 0);
      }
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
    parallel_for(threads_for(context, op.rows * op.H), op.rows, [&](int64_t row) {
      const Tensor &input = op.input, &out = op.out;
      const int64_t next = lesser(row + 1, op.rows - 1);
      body(Row<T>{input.row<T>(row), out.row<T>(row), op.H, input.row<T>(next)});
    });
  });
}

}  // namespace opyard::OPYARD_TARGET
