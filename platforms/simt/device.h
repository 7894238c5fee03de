// What the CUDA-like platforms' kernels build on.
//
// Kernels in this folder keep to what all of them have: at most 256 threads and 28 KiB of shared
// memory in a block, float arithmetic, no atomics, no inline assembly and no fixed warp width.
// A platform supplies the rest in its vendor.h: kWarpSize, shuffle_xor, warp_max, warp_matches,
// quick_exp, quick_rsqrt, quick_divide, Float16, BFloat16, to_float, from_float, launch, and
// begin_kernel, which a kernel calls before it touches memory. The hints prefetch_line_to_l2 and
// compute_now may come first, and an operator's later kernels may also read its inputs first.
// matrix_tiles.h says what a platform adds if it has matrix instructions.
#pragma once

#include <cmath>

#include "core/kernel.h"
#include "ops/common/dtypes.h"
#include "vendor.h"

namespace opyard::OPYARD_TARGET {

constexpr int kThreads = 256, kWarps = kThreads / kWarpSize;

// A GEMM takes up to so many rows one at a time, which gives it more blocks than one tile would.
constexpr int kFewRows = 4;

// Calls `body` with a value of the C++ type for the dtype, and throws for any other dtype.
template <class Body>
void with_half_type(DType dtype, Body body) {
  if (dtype == DType::float16) return body(Float16{});
  if (dtype == DType::bfloat16) return body(BFloat16{});
  refuse_dtype(dtype, "float16 or bfloat16");
}
template <class Body>
void with_float_type(DType dtype, Body body) {
  require_float_type(dtype);
  if (dtype == DType::float32) return body(float{});
  with_half_type(dtype, body);
}

// A grid has a limit, so a kernel's blocks stride over the work: this is the grid for `items`.
inline int64_t blocks_for(int64_t items) { return lesser(items, 1 << 20); }
__device__ inline int64_t first_thread() { return int64_t{blockIdx.x} * kThreads + threadIdx.x; }
__device__ inline int64_t all_threads() { return int64_t{gridDim.x} * kThreads; }

// Numbers the blocks backwards. The rows that the kernel before wrote last are still in L2.
__device__ inline uint32_t last_block_first() { return gridDim.x - 1 - blockIdx.x; }

template <class T>
__device__ float widen(uint16_t bits) {
  return to_float(reinterpret_cast<const T&>(bits));
}

// Element `at` of an array of any float type. The host must have called require_float_type.
__device__ inline float float_at(const void* array, DType dtype, int64_t at) {
  if (dtype == DType::float32) return static_cast<const float*>(array)[at];
  const uint16_t bits = static_cast<const uint16_t*>(array)[at];
  return dtype == DType::float16 ? widen<Float16>(bits) : widen<BFloat16>(bits);
}

// Every lane must call it, and every lane gets the same bits.
__device__ inline float warp_sum(float value) {
  for (int distance = kWarpSize / 2; distance; distance /= 2) value += shuffle_xor(value, distance);
  return value;
}

__device__ inline float block_sum(float value) {
  __shared__ float of_warp[kWarps];
  value = warp_sum(value);
  __syncthreads();  // an earlier call may still be reading
  if (threadIdx.x % kWarpSize == 0) of_warp[threadIdx.x / kWarpSize] = value;
  __syncthreads();
  float total = 0;
  for (const float part : of_warp) total += part;
  return total;
}

__device__ inline int64_t clamped(int64_t value, int64_t least, int64_t most) {
  return greater(least, lesser(value, most));
}

// A NaN stays a NaN.
__device__ inline float clipped(float value, float least, float most) {
  if (value < least) return least;
  return value > most ? most : value;
}

__device__ inline float inverse_or_zero(float x) { return x == 0 ? 0 : 1 / x; }

__device__ inline float sigmoid(float x) { return quick_divide(1, 1 + quick_exp(-x)); }

// `e^-gate` may overflow, which rightly gives 0.
__device__ inline float swiglu(float gate, float up) {
  return quick_divide(gate, 1 + quick_exp(-gate)) * up;
}

}  // namespace opyard::OPYARD_TARGET
