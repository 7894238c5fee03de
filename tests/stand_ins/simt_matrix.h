// Each SDK's 16 x 16 x 16 matrix instruction. A layout here goes from an element to the lane and
// the register that hold it. platforms/ goes the other way, so neither is a copy of the other.
#pragma once

#include "simt.h"

namespace stand_in {
inline namespace STAND_IN_VENDOR {

struct Holder {
  int lane, slot;
};
using Layout = Holder (*)(int row, int column);

constexpr int kSlots = 16 * 16 / WARP_SIZE;

// For each lane and register, the element's index in a row-major matrix.
struct Elements {
  uint8_t of[WARP_SIZE][kSlots] = {};

  constexpr explicit Elements(Layout layout) {
    for (int index = 0; index < 16 * 16; ++index) {
      const Holder holder = layout(index / 16, index % 16);
      of[holder.lane][holder.slot] = index;
    }
  }
};
template <Layout kLayout>
constexpr Elements kElements(kLayout);

template <Layout kLayout>
const uint8_t* own_elements() {
  return kElements<kLayout>.of[threadIdx.x % WARP_SIZE];
}

template <bool kIsBFloat16, Layout kA, Layout kB, Layout kSums>
[[gnu::always_inline]] inline void multiply(const void* a, const void* b, float* sums) {
  const uint8_t *of_a = own_elements<kA>(), *of_b = own_elements<kB>();
  const uint8_t* of_sums = own_elements<kSums>();
  matrices.are_bfloat16 = kIsBFloat16;
#pragma GCC unroll 8
  for (int slot = 0; slot < kSlots; ++slot) {
    matrices.left[of_a[slot]] = static_cast<const uint16_t*>(a)[slot];
    matrices.right[of_b[slot]] = static_cast<const uint16_t*>(b)[slot];
  }
  multiply_in_warp();
#pragma GCC unroll 8
  for (int slot = 0; slot < kSlots; ++slot) sums[slot] += matrices.product[of_sums[slot]];
}

using Floats = float __attribute__((vector_size(16)));
using Halves = _Float16 __attribute__((vector_size(8)));
using Shorts = short __attribute__((vector_size(8)));

template <bool kIsBFloat16, class Operand, Layout kA, Layout kB, Layout kSums>
Floats builtin(Operand a, Operand b, Floats sums) {
  multiply<kIsBFloat16, kA, kB, kSums>(&a, &b, reinterpret_cast<float*>(&sums));
  return sums;
}

// The wave is four groups of sixteen lanes. These are named for what a lane's registers run along.
constexpr Holder along_a_row(int row, int column) { return {row + 16 * (column >> 2), column & 3}; }
constexpr Holder down_a_column(int row, int column) { return {column + 16 * (row >> 2), row & 3}; }
constexpr Holder every_fourth_column(int row, int column) {
  return {row + 16 * (column & 3), column >> 2};
}
constexpr Holder every_fourth_row(int row, int column) {
  return {column + 16 * (row & 3), row >> 2};
}
constexpr Holder pairs_of_rows(int row, int column) {
  return {column + 16 * (row >> 1 & 3), (row >> 3) * 2 + (row & 1)};
}

template <bool kIsBFloat16, class Operand>
constexpr auto mxc_mma = builtin<kIsBFloat16, Operand, along_a_row, down_a_column, down_a_column>;
template <bool kIsBFloat16, class Operand>
constexpr auto mmac =
    builtin<kIsBFloat16, Operand, along_a_row, down_a_column, every_fourth_column>;
template <bool kIsBFloat16, class Operand>
constexpr auto matrix_mad =
    builtin<kIsBFloat16, Operand, pairs_of_rows, pairs_of_rows, every_fourth_row>;

template <bool kIsBFloat16, class Operand>
Floats mfma(Operand a, Operand b, Floats sums, int cbsz, int abid, int blgp) {
  if (cbsz || abid || blgp) report("MFMA's broadcasts are not emulated");
  return builtin<kIsBFloat16, Operand, along_a_row, down_a_column, down_a_column>(a, b, sums);
}

}  // namespace STAND_IN_VENDOR
}  // namespace stand_in

// An architecture has only its own.
#if defined(MXC_MMA)
#define __builtin_mxc_mma_16x16x16f16 stand_in::mxc_mma<false, stand_in::Halves>
#define __builtin_mxc_mma_16x16x16bf16 stand_in::mxc_mma<true, stand_in::Halves>
#elif defined(MATRIX_MAD)
#define __fp16 _Float16  // g++ has neither type
#define __bf16 short
#define __ivcorex_matrix_mad_f32x4_f16x4 stand_in::matrix_mad<false, stand_in::Halves>
#define __ivcorex_matrix_mad_f32x4_bf16x4 stand_in::matrix_mad<true, stand_in::Shorts>
#elif defined(__gfx936__)
#define __builtin_amdgcn_mmac_f32_16x16x16f16 stand_in::mmac<false, stand_in::Halves>
#define __builtin_amdgcn_mmac_f32_16x16x16bf16 stand_in::mmac<true, stand_in::Shorts>
#elif defined(__gfx938__)
#define __builtin_hcu_mmac_f32_16x16x16_f16 stand_in::mmac<false, stand_in::Halves>
#define __builtin_hcu_mmac_f32_16x16x16_bf16 stand_in::mmac<true, stand_in::Shorts>
#elif defined(__gfx90a__)
#define __builtin_amdgcn_mfma_f32_16x16x16f16 stand_in::mfma<false, stand_in::Halves>
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k stand_in::mfma<true, stand_in::Shorts>
#endif
