#include "generated/ops/fused_add_rms_norm.h"

#include "platforms/simt/normalize.h"

namespace opyard::OPYARD_TARGET {
namespace {

// A thread reads back only the sums that it wrote itself.
template <class T>
__global__ void add_and_normalize(const FusedAddRmsNorm op) {
  begin_kernel();
  const float scale = op.residual_scale;
  for (int64_t row = blockIdx.x; row < op.rows; row += gridDim.x) {
    const T *input = op.input.row<T>(row), *residual = op.residual.row<T>(row);
    T* sum = op.residual_out.row<T>(row);
    for_my_chunks(op.H, [&](int64_t at, int64_t left) {
      Chunk a = load(input + at, left), b = load(residual + at, left);
      for (int i = 0; i < kChunk; ++i) a[i] = a[i] * scale + b[i];
      store(sum + at, a, left);
    });
    normalize(sum, op.weight.as<T>(), op.eps, op.H, op.out.row<T>(row));
  }
}

// The usual rows have a quicker way, in which a thread keeps its kChunks chunks in registers.
constexpr int kMostChunks = 4;

template <class T, int kChunks>
__global__ void add_and_normalize_in_registers(const FusedAddRmsNorm op, float inverse_width) {
  __shared__ float of_warp[kWarps];
  const int first = threadIdx.x * kChunk, left = op.H - first;
  const uint32_t row = last_block_first();
  const auto mine = [&](const Tensor& rows) { return rows.row<T>(row) + first; };
  T *input = mine(op.input), *residual = mine(op.residual), *weights = op.weight.as<T>() + first;
  T *out = mine(op.out), *residual_out = mine(op.residual_out);
  float residual_scale = op.residual_scale, eps = op.eps;
  const auto for_chunks = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < kChunks; ++i) {
      if (i * kBlockWidth < left) visit(i, i * kBlockWidth);
    }
  };
  if (blockIdx.x == 0) for_chunks([&](int, int at) { prefetch_line_to_l2(weights + at); });
  compute_now(input, residual, weights, out, residual_out, residual_scale, eps);
  begin_short_kernel();

  Loading<T> sums[kChunks], addends[kChunks], factors[kChunks];
  for_chunks([&](int i, int at) {
    sums[i] = start_aligned_load(input + at);
    addends[i] = start_aligned_load(residual + at);
    factors[i] = start_aligned_load(weights + at);
  });
  float squares = 0;
  for_chunks([&](int i, int at) {
    Chunk sum = sums[i].read(), addend = addends[i].read();
    for (int j = 0; j < kChunk; ++j) sum[j] = sum[j] * residual_scale + addend[j];
    sums[i] = store_aligned(residual_out + at, sum);
    for (const float x : sums[i].read().values) squares += x * x;
  });
  squares = warp_sum(squares);
  if (threadIdx.x % kWarpSize == 0) of_warp[threadIdx.x / kWarpSize] = squares;
  __syncthreads();
  float total = 0;
  for (const float part : of_warp) total += part;
  const float scale = quick_rsqrt(total * inverse_width + eps);
  for_chunks([&](int i, int at) {
    Chunk x = sums[i].read(), factor = factors[i].read();
    for (int j = 0; j < kChunk; ++j) x[j] = x[j] * scale * factor[j];
    store_aligned(out + at, x);
  });
}

bool fits_registers(const FusedAddRmsNorm& op) {
  for (const Tensor* tensor : {&op.input, &op.residual, &op.weight, &op.out, &op.residual_out}) {
    if (!is_in_whole_chunks(*tensor)) return false;
  }
  return op.H <= kMostChunks * kBlockWidth && op.rows <= INT32_MAX;
}

void run(const FusedAddRmsNorm& op, const Context& context) {
  with_float_type(op.input.dtype, [&](auto type) {
    using T = decltype(type);
    if constexpr (sizeof(T) == 2) {
      if (fits_registers(op)) {
        const auto kernel = op.H <= 2 * kBlockWidth
                                ? add_and_normalize_in_registers<T, 2>
                                : add_and_normalize_in_registers<T, kMostChunks>;
        return launch(kernel, op.rows, kThreads, context, op, 1.f / greater(op.H, 1));
      }
    }
    launch(add_and_normalize<T>, blocks_for(op.rows), kThreads, context, op);
  });
}

}  // namespace

const Kernel fused_add_rms_norm = knows_revision(2, kernel_of<FusedAddRmsNorm, run>());

}  // namespace opyard::OPYARD_TARGET
