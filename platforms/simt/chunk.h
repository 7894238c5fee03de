// Eight neighbouring elements as floats: moved 16 bytes at a time where alignment allows.
#pragma once

#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET {

constexpr int kChunk = 8;

struct Chunk {
  float values[kChunk];

  __device__ float& operator[](int at) { return values[at]; }
};

template <class T>
struct alignas(16) Aligned {
  T values[kChunk];

  __device__ static bool fits(const T* at, int64_t count) {
    return count >= kChunk && reinterpret_cast<uintptr_t>(at) % 16 == 0;
  }
};

// A chunk as it was loaded. Until it is read, further loads can start.
template <class T>
struct alignas(16) Loading {
  uint32_t words[sizeof(Aligned<T>) / 4];

  __device__ Chunk read() const {
    Aligned<T> whole;
    __builtin_memcpy(static_cast<void*>(&whole), words, sizeof whole);
    Chunk chunk;
    for (int i = 0; i < kChunk; ++i) chunk[i] = to_float(whole.values[i]);
    return chunk;
  }
};

// For kernels whose host has checked `is_in_whole_chunks`.
template <class T>
__device__ Loading<T> start_aligned_load(const T* from) {
  return *reinterpret_cast<const Loading<T>*>(from);
}
template <class T>
__device__ Loading<T> store_aligned(T* to, Chunk chunk) {
  Aligned<T> whole;
  for (int i = 0; i < kChunk; ++i) whole.values[i] = from_float<T>(chunk[i]);
  Loading<T> rounded;
  __builtin_memcpy(rounded.words, &whole, sizeof whole);
  return *reinterpret_cast<Loading<T>*>(to) = rounded;
}

// Whether every row is aligned, whole chunks. An absent tensor is.
inline bool is_in_whole_chunks(const Tensor& tensor) {
  if (!tensor.present) return true;
  for (int axis = 0; axis < tensor.rank - 1; ++axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] % kChunk != 0) return false;
  }
  return reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0 &&
         tensor.shape[tensor.rank - 1] % kChunk == 0;
}

// These move min(count, kChunk) elements. Those past them load as 0.
template <class T>
__device__ Loading<T> start_load(const T* from, int64_t count) {
  if (Aligned<T>::fits(from, count)) return *reinterpret_cast<const Loading<T>*>(from);
  const int present = lesser(count, kChunk);
  Aligned<T> some;
  for (int i = 0; i < kChunk; ++i) some.values[i] = i < present ? from[i] : from_float<T>(0);
  Loading<T> loading;
  __builtin_memcpy(loading.words, &some, sizeof some);
  return loading;
}

template <class T>
__device__ Chunk load(const T* from, int64_t count) {
  return start_load(from, count).read();
}

template <class T>
__device__ void store(T* to, Chunk chunk, int64_t count) {
  Aligned<T> whole;
  for (int i = 0; i < kChunk; ++i) whole.values[i] = from_float<T>(chunk[i]);
  if (Aligned<T>::fits(to, count)) {
    *reinterpret_cast<Aligned<T>*>(to) = whole;
  } else {
    for (int i = 0, present = lesser(count, kChunk); i < kChunk; ++i) {
      if (i < present) to[i] = whole.values[i];
    }
  }
}

template <class T>
__device__ void copy_chunk(T* to, const T* from, int64_t count) {
  if (Aligned<T>::fits(to, count) && Aligned<T>::fits(from, count)) {
    *reinterpret_cast<Loading<T>*>(to) = *reinterpret_cast<const Loading<T>*>(from);
  } else {
    for (int i = 0; i < lesser(count, kChunk); ++i) to[i] = from[i];
  }
}

// Spreads the chunks of a matrix over a grid's threads.
struct ChunkGrid {
  int64_t rows, width;

  OPYARD_HOST_DEVICE int64_t across() const { return ceil_div(width, kChunk); }
  int64_t blocks() const { return blocks_for(ceil_div(rows * across(), kThreads)); }

  // Calls `visit(row, column, elements left in the row)`.
  template <class Visit>
  __device__ void for_each(Visit visit) const {
    for (int64_t at = first_thread(); at < rows * across(); at += all_threads()) {
      const int64_t column = at % across() * kChunk;
      visit(at / across(), column, width - column);
    }
  }
};

}  // namespace opyard::OPYARD_TARGET
