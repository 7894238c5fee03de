// MACA's spelling of what platforms/simt needs.
#pragma once

#include <common/maca_fp16.h>
#include <mcr/mc_runtime.h>

#define OPYARD_RUNTIME(name) mc##name

namespace opyard::metax {

constexpr int kWarpSize = 64;

__device__ inline int shuffle_word(int value, int lanes) {
  return __shfl_xor_sync(~0ull, value, lanes, kWarpSize);
}

}  // namespace opyard::metax

#include "platforms/simt/generic/support.h"

#ifdef OPYARD_MATRIX_INSTRUCTIONS
#include "platforms/simt/generic/lane_matrix.h"

namespace opyard::metax {

// The lanes are as MetaX's port of TileLang has them.
struct Instruction {
  __device__ static Place left(int lane, int i) { return {lane % 16, lane / 16 * 4 + i}; }
  __device__ static Place right(int lane, int i) { return {lane / 16 * 4 + i, lane % 16}; }
  __device__ static Place sum(int lane, int i) { return right(lane, i); }

  template <class T>
  __device__ static FourFloats multiply_add(FourHalves a, FourHalves b, FourFloats sums) {
    using Operand = _Float16 __attribute__((vector_size(8)));  // bfloat16 also travels as this
    if constexpr (std::is_same_v<T, Float16>) {
      return __builtin_mxc_mma_16x16x16f16(Operand(a), Operand(b), sums);
    } else {
      return __builtin_mxc_mma_16x16x16bf16(Operand(a), Operand(b), sums);
    }
  }
};

template <class T>
using Matrix = LaneMatrix<T, Instruction>;

}  // namespace opyard::metax
#endif
