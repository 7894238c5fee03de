// MUSA's wmma calls. Their lanes are not public, so these are scrambled, and nothing may rely on
// them.
#pragma once

#include "simt_matrix.h"

struct __mt_bfloat16 {
  uint16_t bits;
};

namespace mtmusa::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major };

template <class Use, int kM, int kN, int kK, class T, class Order = void>
struct fragment {
  static_assert(kM == 16 && kN == 16 && kK == 16);
  static constexpr int num_elements = stand_in::kSlots;
  T x[num_elements];
};

constexpr stand_in::Holder scrambled(int row, int column) {
  const int number = (row * 16 + column) * 37 % 256;
  return {number % WARP_SIZE, number / WARP_SIZE};
}

// Where this lane's register `slot` lies in memory. The rules are CUDA's.
template <class T>
T& element(T* matrix, unsigned stride, bool by_rows, int slot) {
  if (reinterpret_cast<uintptr_t>(matrix) % 32 || stride * sizeof(T) % 16) {
    stand_in::report("a wmma matrix is misaligned");
  }
  const int index = stand_in::own_elements<scrambled>()[slot], row = index / 16,
            column = index % 16;
  return matrix[by_rows ? row * stride + column : column * stride + row];
}

using Sums = fragment<accumulator, 16, 16, 16, float>;

inline void fill_fragment(Sums& sums, float value) {
  for (float& sum : sums.x) sum = value;
}

template <class Use, class T, class Order>
void load_matrix_sync(fragment<Use, 16, 16, 16, T, Order>& to, const T* from, unsigned stride) {
  for (int slot = 0; slot < stand_in::kSlots; ++slot) {
    to.x[slot] = element(from, stride, std::is_same_v<Order, row_major>, slot);
  }
}

inline void store_matrix_sync(float* to, const Sums& sums, unsigned stride, layout_t) {
  for (int slot = 0; slot < stand_in::kSlots; ++slot) {
    element(to, stride, true, slot) = sums.x[slot];
  }
}

template <class T, class OrderOfA, class OrderOfB>
void mma_sync(Sums& result, const fragment<matrix_a, 16, 16, 16, T, OrderOfA>& a,
              const fragment<matrix_b, 16, 16, 16, T, OrderOfB>& b, const Sums& sums) {
  result = sums;
  stand_in::multiply<std::is_same_v<T, __mt_bfloat16>, scrambled, scrambled, scrambled>(&a, &b,
                                                                                        result.x);
}

}  // namespace mtmusa::wmma
