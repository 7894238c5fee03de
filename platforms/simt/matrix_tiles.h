// Products of matrices in shared memory, on the vendor's 16 x 16 x 16 instruction.
//
// A vendor.h that has one defines Matrix<T>, for both 16-bit types. A whole warp makes each call,
// with addresses that are multiples of 32 bytes and rows that are multiples of 16 bytes apart:
//
//   Sums, clear(sums), store(to, stride, sums)    a tile of float32 sums. A lane has
//                                                 `num_elements` of them in `x`, in any order.
//   load_left(from, stride)
//   load_right<kTransposed>(from, stride)
//   multiply_add(sums, left, right)
//
// Every chip that has one gives a block 48 KiB of shared memory, so these kernels may use that.
#pragma once

#include "platforms/simt/chunk.h"

namespace opyard::OPYARD_TARGET {

constexpr int kMatrixSide = 16;

// A kernel leaves registers for so many blocks on a processor, so that one's loads overlap
// another's products.
constexpr int kMatrixBlocks = 2;

// A block brings rows into shared memory a slice at a time. A thread moves the same chunk of every
// sixteenth row.
constexpr int kSliceWidth = 128, kSliceChunks = kSliceWidth / kChunk;
static_assert(kThreads / kSliceChunks == kMatrixSide);

__device__ inline int moved_row(int i) { return i * kMatrixSide + threadIdx.x / kSliceChunks; }
__device__ inline int moved_column() { return threadIdx.x % kSliceChunks * kChunk; }

template <class T, int kRows, int kColumns = kSliceWidth>
struct alignas(32) SharedMatrix {
  // The padding starts neighbouring rows in different banks.
  static constexpr int kStride = kColumns + 16 / sizeof(T);

  uint8_t bytes[kRows * kStride * sizeof(T)];

  __device__ T* at(int row, int column) {
    return reinterpret_cast<T*>(bytes) + row * kStride + column;
  }
  __device__ void put(int row, int column, const Loading<T>& chunk) {
    *reinterpret_cast<Loading<T>*>(at(row, column)) = chunk;
  }
};

// A block's kRows x kColumns sums. Their tiles are counted along the rows, and dealt to the warps
// in turn.
template <class T, int kRows, int kColumns>
class MatrixTiles {
 public:
  using Sums = typename Matrix<T>::Sums;
  static constexpr int kAcross = kColumns / kMatrixSide, kTiles = kRows / kMatrixSide * kAcross;

  // Only the first `used` tiles are computed.
  __device__ explicit MatrixTiles(int used = kTiles) : used_(used < kTiles ? used : kTiles) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) Matrix<T>::clear(sums_[i]);
  }

  // Adds kDepth of `left`'s columns from `first` on, times those rows of `right` or its transpose.
  template <int kDepth, bool kTransposed, class Left, class Right>
  __device__ void add_product(Left& left, Right& right, int first = 0) {
    if (number(0) >= used_) return;
#pragma unroll
    for (int step = 0; step < kDepth; step += kMatrixSide) {
      const int k = first + step;
      const auto load_right = [&](int i) {
        const T* from = kTransposed ? right.at(column(i), k) : right.at(k, column(i));
        return Matrix<T>::template load_right<kTransposed>(from, Right::kStride);
      };
      auto columns = load_right(0);
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        if (number(i) >= used_) break;
        if (i > 0 && kWarps < kAcross) columns = load_right(i);
        const auto rows = Matrix<T>::load_left(left.at(row(i), k), Left::kStride);
        Matrix<T>::multiply_add(sums_[i], rows, columns);
      }
    }
  }

  // Calls `visit(sums, row, column)` for each of this warp's tiles that is used.
  template <class Visit>
  __device__ void for_my_tiles(Visit visit) {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      if (number(i) < used_) visit(sums_[i], row(i), column(i));
    }
  }

  template <class To>
  __device__ void store(To& to) const {
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      if (number(i) < used_) Matrix<T>::store(to.at(row(i), column(i)), To::kStride, sums_[i]);
    }
  }

 private:
  static constexpr int kEach = (kTiles + kWarps - 1) / kWarps;

  // This warp's tile `i`, and where it starts.
  __device__ static uint32_t number(int i) { return i * kWarps + threadIdx.x / kWarpSize; }
  __device__ static int row(int i) { return number(i) / kAcross * kMatrixSide; }
  __device__ static int column(int i) { return number(i) % kAcross * kMatrixSide; }

  Sums sums_[kEach];
  uint32_t used_;
};

}  // namespace opyard::OPYARD_TARGET
