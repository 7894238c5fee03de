// The scalar GEMM for unquantised weights: a block computes a square of the output, in float32.
#pragma once

#include "platforms/simt/chunk.h"
#include "platforms/simt/dense/problem.h"

namespace opyard::OPYARD_TARGET {
namespace {

// At each step a thread loads one chunk of the inputs and one of the weights.
constexpr int kSide = 32, kStepChunks = kThreads / kSide, kStepWidth = kStepChunks * kChunk;

OPYARD_HOST_DEVICE inline int64_t count_squares(const DenseGemm& gemm) {
  return gemm.heads * ceil_div(gemm.N, kSide) * ceil_div(gemm.rows, kSide);
}

template <class T>
__global__ void multiply_squares(const DenseGemm gemm) {
  // The padding puts each row's first number in a bank of its own.
  __shared__ float inputs[kSide][kStepWidth + 1], weights[kSide][kStepWidth + 1];
  constexpr int kBands = kThreads / kSide, kRowsPerThread = kSide / kBands;
  begin_kernel();
  const int loaded_row = threadIdx.x / kStepChunks, loaded_at = threadIdx.x % kStepChunks * kChunk;
  // Rows are dealt to the bands of threads in turn, so a short square leaves each little to do.
  const int column = threadIdx.x % kSide, band = threadIdx.x / kSide;
  const int64_t down = ceil_div(gemm.rows, kSide), across = ceil_div(gemm.N, kSide);

  for (int64_t square = blockIdx.x; square < count_squares(gemm); square += gridDim.x) {
    const int64_t first_row = square % down * kSide, first_n = square / down % across * kSide;
    const int64_t head = square / down / across;
    const T* input = gemm.input_row<T>(head, first_row + loaded_row);
    const T* weight = gemm.weight_row<T>(head, first_n + loaded_row);

    float sums[kRowsPerThread] = {};
    for (int64_t first = 0; first < gemm.K; first += kStepWidth) {
      const int64_t at = first + loaded_at;
      Chunk x = input ? load(input + at, gemm.K - at) : Chunk{};
      Chunk w = weight ? load(weight + at, gemm.K - at) : Chunk{};
      __syncthreads();  // the last step is still being read
      for (int i = 0; i < kChunk; ++i) {
        inputs[loaded_row][loaded_at + i] = x[i];
        weights[loaded_row][loaded_at + i] = w[i];
      }
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i) {
        const int r = i * kBands + band;
        if (first_row + r >= gemm.rows) break;
        float sum = 0;
        for (int k = 0; k < kStepWidth; ++k) sum += inputs[r][k] * weights[column][k];
        sums[i] += sum;
      }
    }
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) {
      const int64_t row = first_row + i * kBands + band, n = first_n + column;
      if (row < gemm.rows && n < gemm.N) gemm.finish<T>(gemm.out_offset(head, row), n, sums[i]);
    }
  }
}

void multiply_portably(const DenseGemm& gemm, const Context& context) {
  with_half_type(gemm.input.dtype, [&](auto type) {
    const int64_t blocks = blocks_for(count_squares(gemm));
    launch(multiply_squares<decltype(type)>, blocks, kThreads, context, gemm);
  });
}

}  // namespace
}  // namespace opyard::OPYARD_TARGET
