// CoreX's spelling of what platforms/simt needs.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#define OPYARD_RUNTIME(name) cuda##name

namespace opyard::iluvatar {

constexpr int kWarpSize = 64;

// Iluvatar's own vLLM sums all 64 lanes with this form. The one with a mask may reach only 32.
__device__ inline int shuffle_word(int value, int lanes) { return __shfl_xor(value, lanes); }

}  // namespace opyard::iluvatar

#include "platforms/simt/generic/support.h"

#ifdef OPYARD_MATRIX_INSTRUCTIONS
#include "platforms/simt/generic/lane_matrix.h"

namespace opyard::iluvatar {

// The lanes are as CoreX's crt/iluvatar_mma.hpp has them. Its wmma calls ignore the stride.
struct Instruction {
  __device__ static Place left(int lane, int i) {
    return {lane / 16 * 2 + i / 2 * 8 + i % 2, lane % 16};
  }
  __device__ static Place right(int lane, int i) { return left(lane, i); }
  __device__ static Place sum(int lane, int i) { return {lane / 16 + 4 * i, lane % 16}; }

  template <class T>
  __device__ static FourFloats multiply_add(FourHalves a, FourHalves b, FourFloats sums) {
    if constexpr (std::is_same_v<T, Float16>) {
      typedef __fp16 Operand __attribute__((vector_size(8)));
      return __ivcorex_matrix_mad_f32x4_f16x4(Operand(a), Operand(b), sums);
    } else {
      typedef __bf16 Operand __attribute__((vector_size(8)));
      return __ivcorex_matrix_mad_f32x4_bf16x4(Operand(a), Operand(b), sums);
    }
  }
};

template <class T>
using Matrix = LaneMatrix<T, Instruction>;

}  // namespace opyard::iluvatar
#endif
