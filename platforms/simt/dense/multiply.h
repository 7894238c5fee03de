// The shared kernels for unquantised weights, and the choice among them.
#pragma once

#include "platforms/simt/chunk.h"
#include "platforms/simt/dense/problem.h"
#ifdef OPYARD_MATRIX_INSTRUCTIONS
#include "platforms/simt/gemm/matrix_gemm.h"
#else
#include "platforms/simt/dense/portable.h"
#endif

namespace opyard::OPYARD_TARGET {
namespace {

// For a few rows, where memory is the limit: a warp computes one output.
template <class T>
__global__ void multiply_rows(const DenseGemm gemm) {
  constexpr int kInFlight = 4, kWarpChannels = kWarpSize * kChunk;
  begin_kernel();
  const int lane = threadIdx.x % kWarpSize;
  const int64_t outputs = gemm.heads * gemm.N * gemm.rows, warps = all_threads() / kWarpSize;
  for (int64_t at = first_thread() / kWarpSize; at < outputs; at += warps) {
    const int64_t row = at % gemm.rows, n = at / gemm.rows % gemm.N, head = at / gemm.rows / gemm.N;
    const T *input = gemm.input_row<T>(head, row), *weight = gemm.weight_row<T>(head, n);
    float sum = 0;
    for (int64_t first = lane * kChunk; first < gemm.K; first += kInFlight * kWarpChannels) {
      Loading<T> inputs[kInFlight], weights[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int64_t k = first + i * kWarpChannels;
        if (k >= gemm.K) break;
        weights[i] = start_load(weight + k, gemm.K - k);
        inputs[i] = start_load(input + k, gemm.K - k);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i * kWarpChannels >= gemm.K) break;
        Chunk x = inputs[i].read(), w = weights[i].read();
        for (int j = 0; j < kChunk; ++j) sum += x[j] * w[j];
      }
    }
    sum = warp_sum(sum);
    if (lane == 0) gemm.finish<T>(gemm.out_offset(head, row), n, sum);
  }
}

#ifdef OPYARD_MATRIX_INSTRUCTIONS
OPYARD_HOST_DEVICE inline int64_t count_squares(const DenseGemm& gemm) {
  return gemm.heads * ceil_div(gemm.N, kSquareSide) * ceil_div(gemm.rows, kSquareSide);
}

template <class T>
__global__ void __launch_bounds__(kThreads, kMatrixBlocks) multiply_matrices(const DenseGemm gemm) {
  begin_kernel();
  const int64_t down = ceil_div(gemm.rows, kSquareSide), across = ceil_div(gemm.N, kSquareSide);
  const auto load_chunk = [&](const T* row, int64_t k) {
    return k < gemm.K ? start_load(row + k, gemm.K - k) : Loading<T>{};
  };
  for (int64_t square = blockIdx.x; square < count_squares(gemm); square += gridDim.x) {
    const int64_t first_row = square % down * kSquareSide, head = square / down / across;
    const int64_t first_n = square / down % across * kSquareSide;
    MovedRows<T, decltype(load_chunk)> weights(
        [&](int r) { return gemm.weight_row<T>(head, first_n + r); }, load_chunk);
    multiply_square<T>(
        gemm.K, [&](int r) { return gemm.input_row<T>(head, first_row + r); }, load_chunk, weights,
        [&](int r, int column, float a, float b) {
          const int64_t offset = gemm.out_offset(head, first_row + r), n = first_n + column;
          if (n < gemm.N) gemm.finish<T>(offset, n, a);
          if (n + kSquareSide / 2 < gemm.N) gemm.finish<T>(offset, n + kSquareSide / 2, b);
        });
  }
}
#endif

void multiply(const DenseGemm& gemm, const Context& context) {
  with_half_type(gemm.input.dtype, [&](auto type) {
    using T = decltype(type);
    // With no channels a row's address may be null, which the other kernels take for no row.
    if (gemm.rows <= kFewRows || gemm.K == 0) {
      const int64_t blocks = blocks_for(ceil_div(gemm.heads * gemm.N * gemm.rows, kWarps));
      return launch(multiply_rows<T>, blocks, kThreads, context, gemm);
    }
#ifdef OPYARD_MATRIX_INSTRUCTIONS
    launch(multiply_matrices<T>, blocks_for(count_squares(gemm)), kThreads, context, gemm);
#else
    multiply_portably(gemm, context);
#endif
  });
}

}  // namespace
}  // namespace opyard::OPYARD_TARGET
