#include "generated/ops/softmax.h"

#include "platforms/simt/block_row.h"
#include "platforms/simt/ordered.h"

namespace opyard::OPYARD_TARGET {
namespace {

// A block_sum must lie between two calls, so that the first has been read.
__device__ float block_peak(float value) {
  __shared__ float of_warp[kWarps];
  value = warp_peak(value);
  if (threadIdx.x % kWarpSize == 0) of_warp[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  for (const float other : of_warp) value = fmaxf(value, other);
  return value;
}

template <class T>
__global__ void softmax_rows(const Softmax op) {
  begin_kernel();
  for (int64_t number = blockIdx.x; number < op.rows; number += gridDim.x) {
    const BlockRow<T> row(op.input.row<T>(number), op.H);
    float peak = -INFINITY;
    row.for_mine(-INFINITY, [&](int64_t, const Chunk& chunk) {
      for (const float x : chunk.values) peak = fmaxf(peak, x);
    });
    peak = block_peak(peak);
    const float scale = 1 / row.sum(-INFINITY, [&](float x) { return quick_exp(x - peak); });

    T* out = op.out.row<T>(number);
    row.for_mine(-INFINITY, [&](int64_t at, Chunk x) {
      for (int i = 0; i < kChunk; ++i) x[i] = quick_exp(x[i] - peak) * scale;
      store(out + at, x, op.H - at);
    });
  }
}

void run(const Softmax& op, const Context& context) {
  if (op.H == 0) return;
  with_float_type(op.input.dtype, [&](auto type) {
    launch(softmax_rows<decltype(type)>, blocks_for(op.rows), kThreads, context, op);
  });
}

}  // namespace

const Kernel softmax = kernel_of<Softmax, run>();

}  // namespace opyard::OPYARD_TARGET
