// The GEMM for unquantised weights and a few rows, where only the weights' bandwidth counts.
//
// A block takes 16 outputs, and its warps share out the channels. Both operands go straight from
// memory into `mma`. A dot product may take the channels in any order, so every load can be 16
// bytes.

#include "platforms/nvidia/dense/dense.h"
#include "platforms/nvidia/ptx.h"
#include "platforms/nvidia/spread.h"

namespace opyard::nvidia {
namespace {

constexpr int kRows = kStreamedDenseTile.rows, kOutputs = kStreamedDenseTile.columns;
constexpr int kStep = kStreamedDenseTile.step, kStepsInFlight = 2;
constexpr int kLoadChannels = 8, kRun = 4 * kLoadChannels;  // loaded by one lane, and by four
constexpr int kResidentBlocks = 4;                          // on a multiprocessor

// The first blocks fetch their weights into L2 while the kernel before still runs.
template <class T>
__device__ void prefetch_weights(const DenseGemm& gemm, int64_t head, int64_t first_n) {
  constexpr int kMostChannels = 4096, kRowThreads = kThreads / kOutputs;
  constexpr int kLineChannels = kLineBytes / sizeof(T);
  const T* row = gemm.weight_row<T>(head, first_n + threadIdx.x / kRowThreads);
  const int end = row ? lesser(gemm.K, kMostChannels) : 0;
  for (int k = threadIdx.x % kRowThreads * kLineChannels; k < end;
       k += kRowThreads * kLineChannels) {
    prefetch_line_to_l2(row + k);
  }
  if (gemm.bias && threadIdx.x == 0)
    prefetch_line_to_l2(static_cast<const T*>(gemm.bias) + first_n);
}

template <class T>
__global__ __launch_bounds__(kThreads, kResidentBlocks) void multiply_few_rows(
    const __grid_constant__ DenseGemm gemm, uint32_t across, uint32_t first_blocks) {
  __shared__ float of_warp[kWarps][kRows][kOutputs];
  const int64_t head = blockIdx.x / across, first_n = int64_t{blockIdx.x % across} * kOutputs;
  const int warp = uniform_warp(), quad = lane() / 4;
  if (blockIdx.x < first_blocks) prefetch_weights<T>(gemm, head, first_n);
  const T* const input = gemm.input_row<T>(head, quad);
  const T* const weights[] = {gemm.weight_row<T>(head, first_n + quad),
                              gemm.weight_row<T>(head, first_n + 8 + quad)};
  // One thread finishes each result.
  const int my_row = threadIdx.x / kOutputs, my_output = threadIdx.x % kOutputs;
  const bool finishes = my_row < gemm.rows && first_n + my_output < gemm.N;
  const int64_t out_offset = finishes ? gemm.out_offset(head, my_row) : 0;
  begin_kernel();

  float sums[4] = {};
#pragma unroll 1
  for (int64_t first = warp * kStep; first < gemm.K; first += kWarps * kStep * kStepsInFlight) {
    constexpr int kStepRuns = kStep / kRun, kRuns = kStepsInFlight * kStepRuns;
    const int64_t mine = first + lane() % 4 * kLoadChannels;
    uint4 loaded[kRuns][2], x[kRuns] = {};
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const int64_t k = mine + (run / kStepRuns * kWarps * kStep + run % kStepRuns * kRun);
      for (int half = 0; half < 2; ++half) {
        loaded[run][half] = load_once_or_zero(weights[half] + k, weights[half] && k < gemm.K);
      }
      if (input && k < gemm.K) x[run] = *reinterpret_cast<const uint4*>(input + k);
    }
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const auto& [upper, lower] = loaded[run];
      mma<T>(sums, {upper.x, lower.x, upper.y, lower.y}, x[run].x, x[run].y);
      mma<T>(sums, {upper.z, lower.z, upper.w, lower.w}, x[run].z, x[run].w);
    }
  }
  for (int i = 0; i < 4; ++i) of_warp[warp][lane() % 4 * 2 + i % 2][i / 2 * 8 + quad] = sums[i];
  __syncthreads();
  if (!finishes) return;
  float sum = 0;
  for (const auto& part : of_warp) sum += part[my_row][my_output];
  gemm.finish<T>(out_offset, first_n + my_output, sum);
}

}  // namespace

void multiply_streamed(const DenseGemm& gemm, const Context& context) {
  if (gemm.rows == 0) return;
  const int64_t across = ceil_div(gemm.N, kOutputs);
  const int64_t blocks = gemm.heads * across;
  const Gpu gpu = gpu_at(context.device.index);
  const uint32_t first_blocks = kResidentBlocks * gpu.multiprocessors;
  const bool is_small = 0 < blocks && blocks <= 2 * gpu.multiprocessors;
  const Threads threads(kThreads, is_small ? shared_bytes_to_spread(blocks, gpu) : 0);
  with_half_type(gemm.input.dtype, [&](auto type) {
    launch(multiply_few_rows<decltype(type)>, blocks, threads, context, gemm, uint32_t(across),
           first_blocks);
  });
}

}  // namespace opyard::nvidia
