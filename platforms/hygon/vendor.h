// HIP's spelling of what platforms/simt needs.
#pragma once

#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#define OPYARD_RUNTIME(name) hip##name

namespace opyard::hygon {

constexpr int kWarpSize = 64;

__device__ inline int shuffle_word(int value, int lanes) {
  return __shfl_xor(value, lanes, kWarpSize);
}

}  // namespace opyard::hygon

#include "platforms/simt/generic/support.h"

#ifdef OPYARD_MATRIX_INSTRUCTIONS
#include "platforms/simt/generic/lane_matrix.h"

namespace opyard::hygon {

// Hygon's MMAC, with the lanes as its hytlass has them, or AMD's MFMA. Only their sums lie apart.
struct Instruction {
  __device__ static Place left(int lane, int i) { return {lane % 16, lane / 16 * 4 + i}; }
  __device__ static Place right(int lane, int i) { return {lane / 16 * 4 + i, lane % 16}; }
#ifdef __gfx90a__
  __device__ static Place sum(int lane, int i) { return right(lane, i); }
#else
  __device__ static Place sum(int lane, int i) { return {lane % 16, lane / 16 + 4 * i}; }
#endif

  template <class T>
  __device__ static FourFloats multiply_add(FourHalves a, FourHalves b, FourFloats sums) {
    using Float16s = _Float16 __attribute__((vector_size(8)));
    constexpr bool kIsFloat16 = std::is_same_v<T, Float16>;
#if defined(__gfx90a__)
    return kIsFloat16
               ? __builtin_amdgcn_mfma_f32_16x16x16f16(Float16s(a), Float16s(b), sums, 0, 0, 0)
               : __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, sums, 0, 0, 0);
#elif defined(__gfx928__) || defined(__gfx936__)
    return kIsFloat16 ? __builtin_amdgcn_mmac_f32_16x16x16f16(Float16s(a), Float16s(b), sums)
                      : __builtin_amdgcn_mmac_f32_16x16x16bf16(a, b, sums);
#elif defined(__gfx92a__) || defined(__gfx938__)
    return kIsFloat16 ? __builtin_hcu_mmac_f32_16x16x16_f16(Float16s(a), Float16s(b), sums)
                      : __builtin_hcu_mmac_f32_16x16x16_bf16(a, b, sums);
#elif defined(__HIP_DEVICE_COMPILE__)
#error "this architecture has no known matrix instruction; set OPYARD_MATRIX_INSTRUCTIONS=OFF"
#else
    return sums;  // the host's pass only parses this
#endif
  }
};

template <class T>
using Matrix = LaneMatrix<T, Instruction>;

}  // namespace opyard::hygon
#endif
