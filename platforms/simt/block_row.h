// A row that a whole block passes over several times.
#pragma once

#include "platforms/simt/normalize.h"

namespace opyard::OPYARD_TARGET {

// A thread's first two chunks are loaded together, and stay in registers. A thread reads only its
// own chunks, so it may overwrite them in its last pass.
template <class T>
class BlockRow {
 public:
  __device__ BlockRow(const T* in, int64_t width) : in_(in), width_(width) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int at = threadIdx.x * kChunk + i * kBlockWidth;
      if (at < width) held_[i] = start_load(in + at, width - at);
    }
  }

  // Calls `visit(column, chunk)`. Elements past the end of the row hold `padding`.
  template <class Visit>
  __device__ void for_mine(float padding, Visit visit) const {
    const auto visit_padded = [&](int64_t at, Chunk chunk) {
      if (width_ - at < kChunk) {
#pragma unroll
        for (int i = 0; i < kChunk; ++i) chunk[i] = i < int(width_ - at) ? chunk[i] : padding;
      }
      visit(at, chunk);
    };
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int at = threadIdx.x * kChunk + i * kBlockWidth;
      if (at < width_) visit_padded(at, held_[i].read());
    }
    for_my_chunks(
        width_, [&](int64_t at, int64_t left) { visit_padded(at, load(in_ + at, left)); },
        kHeld * kBlockWidth);
  }

  // The sum of `term(element)`, where `term(padding)` is 0. Every thread must call it, and gets it.
  template <class Term>
  __device__ float sum(float padding, Term term) const {
    float total = 0;
    for_mine(padding, [&](int64_t, const Chunk& chunk) {
      float part = 0;
      for (const float x : chunk.values) part += term(x);
      total += part;
    });
    return block_sum(total);
  }

 private:
  static constexpr int kHeld = 2;

  const T* in_;
  int64_t width_;
  Loading<T> held_[kHeld] = {};
};

}  // namespace opyard::OPYARD_TARGET
