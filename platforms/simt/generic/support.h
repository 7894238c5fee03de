// The rest of what device.h asks of a platform, in plain code. A vendor.h includes this last,
// having defined kWarpSize, shuffle_word, and OPYARD_RUNTIME(Name) for its spelling of cudaName.
#pragma once

#include <type_traits>

#define OPYARD_HOST_DEVICE __host__ __device__

#include "core/error.h"
#include "core/kernel.h"

namespace opyard::OPYARD_TARGET {

__device__ inline uint32_t shuffle_xor(uint32_t value, int lanes) {
  return shuffle_word(value, lanes);
}
__device__ inline int32_t shuffle_xor(int32_t value, int lanes) {
  return shuffle_word(value, lanes);
}
__device__ inline float shuffle_xor(float value, int lanes) {
  return __uint_as_float(shuffle_word(__float_as_uint(value), lanes));
}

__device__ inline uint32_t warp_max(uint32_t value) {
  for (int distance = kWarpSize / 2; distance; distance /= 2) {
    const uint32_t other = shuffle_xor(value, distance);
    value = other > value ? other : value;
  }
  return value;
}

// How many earlier lanes, and how many lanes in all, hold the same value.
struct Matches {
  int earlier, alike;
};

__device__ inline Matches warp_matches(int32_t value) {
  const int lane = threadIdx.x % kWarpSize;
  Matches matches{0, 1};
  for (int lanes = 1; lanes < kWarpSize; ++lanes) {
    if (shuffle_xor(value, lanes) != value) continue;
    ++matches.alike;
    if ((lane ^ lanes) < lane) ++matches.earlier;
  }
  return matches;
}

__device__ inline float quick_exp(float x) { return expf(x); }
__device__ inline float quick_divide(float a, float b) { return a / b; }

using Float16 = __half;

// Each SDK names and limits its own differently, and kernels only convert.
struct BFloat16 {
  uint16_t bits;
};

__device__ inline float to_float(float value) { return value; }
__device__ inline float to_float(Float16 value) { return __half2float(value); }
__device__ inline float to_float(BFloat16 value) {
  return __uint_as_float(uint32_t{value.bits} << 16);
}

template <class T>
__device__ T from_float(float value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return __float2half_rn(value);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const uint32_t bits = __float_as_uint(value);
    return {uint16_t(value != value ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
  } else {
    return value;
  }
}

inline void require(OPYARD_RUNTIME(Error_t) status) {
  if (status == OPYARD_RUNTIME(Success)) return;
  (void)OPYARD_RUNTIME(GetLastError)();  // reported here, so it must not fail the next call too
  fail(OPYARD_DEVICE_ERROR, "%s (error %d)", OPYARD_RUNTIME(GetErrorString)(status), int(status));
}

// Kernels on a stream do not overlap here.
__device__ inline void begin_kernel() {}
__device__ inline void begin_short_kernel() {}
template <class... Values>
__device__ void compute_now(const Values&...) {}
__device__ inline float quick_rsqrt(float x) { return 1 / sqrtf(x); }
__device__ inline void prefetch_line_to_l2(const void*) {}

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), int64_t blocks, int threads, const Context& context,
            const Arguments&... arguments) {
  if (blocks == 0) return;
  if (blocks * threads > UINT32_MAX) fail(OPYARD_DEVICE_ERROR, "the grid is too large to launch");
  const auto stream = static_cast<OPYARD_RUNTIME(Stream_t)>(context.stream);
  kernel<<<uint32_t(blocks), threads, 0, stream>>>(arguments...);
  require(OPYARD_RUNTIME(GetLastError)());
}

}  // namespace opyard::OPYARD_TARGET
