#pragma once

#include "platforms/simt/chunk.h"

namespace opyard::OPYARD_TARGET {

constexpr int kBlockWidth = kThreads * kChunk;

// Calls `visit(column, elements left)` for this thread's chunks of a row that its block works on.
template <class Visit>
__device__ void for_my_chunks(int64_t width, Visit visit, int64_t start = 0) {
  for (int64_t at = start + threadIdx.x * kChunk; at < width; at += kBlockWidth) {
    visit(at, width - at);
  }
}

// RMS normalisation of one row, by the whole block. `out` may be `in`.
template <class T>
__device__ void normalize(const T* in, const T* weights, float eps, int64_t width, T* out) {
  // A thread's first two chunks are loaded together, and stay in registers.
  const int first = threadIdx.x * kChunk, second = first + kBlockWidth;
  const Loading<T> held[] = {start_load(in + first, width - first),
                             start_load(in + second, width - second)};
  const auto for_each = [&](auto visit) {
    if (first < width) visit(first, held[0].read());
    if (second < width) visit(second, held[1].read());
    for_my_chunks(
        width, [&](int64_t at, int64_t left) { visit(at, load(in + at, left)); }, 2 * kBlockWidth);
  };
  float squares = 0;
  for_each([&](int64_t, const Chunk& chunk) {
    for (const float x : chunk.values) squares += x * x;
  });
  const float scale = 1 / sqrtf(block_sum(squares) / width + eps);
  for_each([&](int64_t at, Chunk x) {
    Chunk weight = load(weights + at, width - at);
    for (int i = 0; i < kChunk; ++i) x[i] = x[i] * scale * weight[i];
    store(out + at, x, width - at);
  });
}

}  // namespace opyard::OPYARD_TARGET
