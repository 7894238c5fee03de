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
static __global__ void add_parts(const ChunkGrid grid, const PartialSums sums, const T* bias,
                                 T* out) {
  begin_kernel();
  grid.for_each([&](int64_t row, int64_t column, int64_t left) {
    Chunk sum = bias ? load(bias + column, left) : Chunk{};
#pragma unroll 4
    for (int part = 0; part < sums.parts; ++part) {
      const auto more = *reinterpret_cast<const Aligned<float>*>(sums.of(row, part) + column);
      for (int i = 0; i < kChunk; ++i) sum[i] += more.values[i];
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
