// CUDA's spelling of what platforms/simt needs.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <type_traits>

#include "core/error.h"
#include "core/kernel.h"
#include "platforms/nvidia/gpu.h"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#error "Opyard needs sm_80 or newer; change CMAKE_CUDA_ARCHITECTURES"
#endif

namespace opyard::nvidia {

constexpr int kWarpSize = 32;

template <class T>
__device__ T shuffle_xor(T value, int lanes) {
  return __shfl_xor_sync(~0u, value, lanes);
}

__device__ inline uint32_t warp_max(uint32_t value) { return __reduce_max_sync(~0u, value); }

// How many earlier lanes, and how many lanes in all, hold the same value, which is below 512.
// A vote on each bit is faster than __match_any_sync.
__device__ inline int2 warp_matches(int32_t value) {
  uint32_t alike = ~0u;
  for (int bit = 1; bit < 512; bit *= 2) {
    const uint32_t set = __ballot_sync(~0u, value & bit);
    alike &= value & bit ? set : ~set;
  }
  return {__popc(alike & ((1u << threadIdx.x % kWarpSize) - 1)), __popc(alike)};
}

// Within a few units in the last place, and 0 in place of a subnormal result.
__device__ inline float quick_exp(float x) {
  asm("mul.f32 %0, %0, 1.44269504; ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
__device__ inline float quick_rsqrt(float x) { return rsqrtf(x); }
__device__ inline float quick_divide(float a, float b) { return __fdividef(a, b); }

using Float16 = __half;
using BFloat16 = __nv_bfloat16;

template <class T>
__device__ float to_float(T value) {
  return float(value);
}
template <class T>
__device__ T from_float(float value) {
  return T(value);
}

inline void require(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // reported here, so it must not fail the next call too
  fail(OPYARD_DEVICE_ERROR, "%s: %s", cudaGetErrorName(status), cudaGetErrorString(status));
}

// Programmatic dependent launch: from sm_90, a kernel starts while the one before it drains. It may
// start once every thread block of that one has called let_next_kernel_start or has ended.
//
// In each of our kernels at least one thread block waits, so a kernel ends after all before it. A
// thread block that starts with begin_kernel lets the next kernel start only once it has waited.
// So the next kernel of the same operator may read the operator's inputs before its own wait. An
// operator's first kernel knows nothing of the one before it, so until its wait it only prefetches.
__device__ inline void wait_for_last_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
__device__ inline void begin_kernel() {
  wait_for_last_kernel();
  let_next_kernel_start();
}

// For an operator's last kernel, if it is too short to hide the next one's start and prefetches.
__device__ inline void begin_short_kernel() {
  let_next_kernel_start();
  wait_for_last_kernel();
}

// Makes the compiler compute these here. A short kernel does so before it waits, since each
// instruction after the wait adds about 2 ns to a chain of kernels. ptxas moves the wait ahead of
// any arithmetic, but not ahead of a prefetch, even one that never runs.
template <class... Values>
__device__ void compute_now(const Values&... values) {
  const auto use = [](auto value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    asm volatile(
        "{ .reg .pred never; setp.gt.u32 never, %1, 1; @never prefetch.global.L2 [%0]; }" ::"l"(
            bits),
        "r"(gridDim.z)
        : "memory");
  };
  (use(values), ...);
}

// L2 is coherent, so a kernel may do this before it waits for the last one.
__device__ inline void prefetch_line_to_l2(const void* at) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
}

// Lets a kernel have all the shared memory that the device, which is the current one, can give it.
void allow_shared_memory(const void* kernel, int device);

struct Threads {
  int count, shared_bytes, cluster_blocks;

  Threads(int count, int shared_bytes = 0, int cluster_blocks = 1)
      : count(count), shared_bytes(shared_bytes), cluster_blocks(cluster_blocks) {}
};

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), int64_t blocks, Threads threads, const Context& context,
            const Arguments&... arguments) {
  if (blocks == 0) return;
  if (blocks > INT32_MAX) require(cudaErrorInvalidConfiguration);
  if (threads.shared_bytes > 0) {
    allow_shared_memory(reinterpret_cast<void*>(kernel), context.device.index);
  }
  // Both came with sm_90.
  cudaLaunchAttribute attributes[] = {{cudaLaunchAttributeProgrammaticStreamSerialization},
                                      {cudaLaunchAttributeClusterDimension}};
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].val.clusterDim = {unsigned(threads.cluster_blocks), 1, 1};
  unsigned used = 0;
  if (gpu_at(context.device.index).overlaps_launches) used = 1;
  if (threads.cluster_blocks > 1) used = 2;
  const cudaLaunchConfig_t config{dim3(blocks),
                                  dim3(threads.count),
                                  size_t(threads.shared_bytes),
                                  static_cast<cudaStream_t>(context.stream),
                                  attributes,
                                  used};
  require(cudaLaunchKernelEx(&config, kernel, arguments...));
}

}  // namespace opyard::nvidia

#ifdef OPYARD_MATRIX_INSTRUCTIONS  // only with OPYARD_PORTABLE
#include "platforms/nvidia/matrix.h"
#endif
