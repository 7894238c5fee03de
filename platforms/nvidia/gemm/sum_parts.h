// The end of a split-K GEMM: its channels were cut into parts, each of which left float32 sums.
#pragma once

#include "platforms/simt/chunk.h"

namespace opyard::nvidia {

struct PartialSums {
  float* data;
  int parts;
  int64_t width;  // in whole chunks

  __device__ float* of(int64_t row, int part) const { return data + (row * parts + part) * width; }
};

template <class T>
static __global__ __launch_bounds__(kThreads, 2) void add_parts(const ChunkGrid grid,
                                                                const PartialSums sums,
                                                                const T* bias, T* out) {
  constexpr int kBatch = 8;  // parts whose loads are in flight together
  begin_kernel();
  grid.for_each([&](int64_t row, int64_t column, int64_t left) {
    Chunk sum = bias ? load(bias + column, left) : Chunk{};
#pragma unroll 1
    for (int first = 0; first < sums.parts; first += kBatch) {
      Loading<float> loaded[kBatch];
#pragma unroll
      for (int j = 0; j < kBatch; ++j) {
        if (first + j < sums.parts)
          loaded[j] = start_aligned_load(sums.of(row, first + j) + column);
      }
#pragma unroll
      for (int j = 0; j < kBatch; ++j) {
        if (first + j >= sums.parts) break;
        for (int i = 0; i < kChunk; ++i) sum[i] += loaded[j].read()[i];
      }
    }
    store(out + row * grid.width + column, sum, left);
  });
}

// `out` is contiguous, and `bias` may be absent.
static void sum_parts(const PartialSums& sums, const Tensor& bias, const Tensor& out, int64_t width,
                      const Context& context) {
  const ChunkGrid grid{out.count() / width, width};
  with_half_type(out.dtype, [&](auto type) {
    using T = decltype(type);
    launch(add_parts<T>, grid.blocks(), kThreads, context, grid, sums, bias.as<T>(), out.as<T>());
  });
}

}  // namespace opyard::nvidia
