// Matrix, for the shared kernels of a portable build. NVIDIA's own kernels do not use it.
#pragma once

#include <mma.h>

namespace opyard::nvidia {
namespace wmma = nvcuda::wmma;
}

#include "platforms/simt/generic/wmma_matrix.h"

namespace opyard::nvidia {

template <class T>
struct Matrix : WmmaMatrix<T, BFloat16> {};

// With bfloat16, nvcc forgets that load_matrix_sync reads shared memory, and spends four slow loads
// where one would do. These are the same loads, with the address space spelt out.
template <>
struct Matrix<BFloat16> : WmmaMatrix<BFloat16, BFloat16> {
#define OPYARD_LOAD(operand, order, fragment)                                   \
  uint32_t* words = reinterpret_cast<uint32_t*>(&fragment);                     \
  asm volatile("wmma.load." operand ".sync.aligned." order                      \
               ".m16n16k16.shared.bf16 {%0, %1, %2, %3}, [%4], %5;"             \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) \
               : "r"(uint32_t(__cvta_generic_to_shared(from))), "r"(stride)     \
               : "memory")

  __device__ static Left load_left(const BFloat16* from, int stride) {
    Left left;
    OPYARD_LOAD("a", "row", left);
    return left;
  }

  template <bool kTransposed>
  __device__ static Right<kTransposed> load_right(const BFloat16* from, int stride) {
    Right<kTransposed> right;
    if constexpr (kTransposed) {
      OPYARD_LOAD("b", "col", right);
    } else {
      OPYARD_LOAD("b", "row", right);
    }
    return right;
  }
#undef OPYARD_LOAD
};

}  // namespace opyard::nvidia
