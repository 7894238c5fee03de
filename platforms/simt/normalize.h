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

// A thread's first two chunks of a row, which are loaded together and stay in registers.
template <class T>
struct HeldChunks {
  static constexpr int kCount = 2, kWidth = kCount * kBlockWidth;

  Loading<T> chunks[kCount];

  __device__ HeldChunks(const T* row, int64_t width) {
    for (int i = 0; i < kCount; ++i) {
      if (column(i) < width) chunks[i] = start_load(row + column(i), width - column(i));
    }
  }

  __device__ static int column(int i) { return i * kBlockWidth + threadIdx.x * kChunk; }
};

// RMS normalisation of one row, by the whole block. `held` is the start of `in`, which `out` may
// be.
template <class T>
__device__ void normalize(const HeldChunks<T>& held, const T* in, const HeldChunks<T>& held_weights,
                          const T* weights, float eps, int64_t width, T* out) {
  const auto for_each = [&](auto visit) {
    for (int i = 0; i < held.kCount; ++i) {
      if (held.column(i) < width) visit(held.column(i), held.chunks[i], held_weights.chunks[i]);
    }
    const auto visit_loaded = [&](int64_t at, int64_t left) {
      visit(at, start_load(in + at, left), start_load(weights + at, left));
    };
    for_my_chunks(width, visit_loaded, held.kWidth);
  };
  float squares = 0;
  for_each([&](int64_t, const Loading<T>& chunk, const Loading<T>&) {
    for (const float x : chunk.read().values) squares += x * x;
  });
  const float scale = 1 / sqrtf(block_sum(squares) / width + eps);
  for_each([&](int64_t at, const Loading<T>& chunk, const Loading<T>& weights_chunk) {
    Chunk x = chunk.read(), weight = weights_chunk.read();
    for (int i = 0; i < kChunk; ++i) x[i] = x[i] * scale * weight[i];
    store(out + at, x, width - at);
  });
}

}  // namespace opyard::OPYARD_TARGET
