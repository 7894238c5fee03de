// A matrix of 16-bit numbers in shared memory, from which warps load the operands of `mma`.
#pragma once

#include "platforms/nvidia/ptx.h"

namespace opyard::nvidia {

// Numbers in one asynchronous copy, and the sides of the square that a warp loads at once.
constexpr int kCopyWidth = 8, kSquare = 16;

// A warp loads a square as four 8 x 8 matrices. With g = lane / 4 and t = lane % 4, each of a
// lane's words is the pair of numbers at row g, columns 2t and 2t + 1, of one matrix:
//
//   columns    0-7      8-15
//   rows 0-7   word 0   word 2
//   rows 8-15  word 1   word 3
struct Square {
  uint32_t words[4];
};

// The sums of a 16 x 16 product, as those of its left and right halves. See `mma`.
using SquareSums = float[2][4];

// sums += a b', where the rows of `b` are the product's columns.
template <class T>
__device__ void multiply_by_rows(SquareSums& sums, const Square& a, const Square& b) {
  mma<T>(sums[0], a.words, b.words[0], b.words[2]);
  mma<T>(sums[1], a.words, b.words[1], b.words[3]);
}

template <class T, int kRows, int kWidth>
struct alignas(16) SharedTile {
  static constexpr int kCopiesPerRow = kWidth / kCopyWidth;

  // The padding puts eight neighbouring rows in different banks.
  T rows[kRows][kWidth + kCopyWidth];

  __device__ Square square(int row, int column) const {
    Square square;
    load_matrices(square.words, lane_address(row, column));
    return square;
  }

  // The square's transpose.
  __device__ Square transposed_square(int row, int column) const {
    uint32_t words[4];
    load_transposed_matrices(words, lane_address(row, column));
    return {{words[0], words[2], words[1], words[3]}};
  }

 private:
  __device__ const T* lane_address(int row, int column) const {
    const int lane = threadIdx.x % kWarpSize;
    return &rows[row + lane % kSquare][column + lane / kSquare * kCopyWidth];
  }
};

// The same with no padding, for a width that is a power of two. A row's copies are permuted
// instead. Asynchronous copies into these rows measured faster than into padded ones.
template <class T, int kRows, int kWidth>
class alignas(kLineBytes) SwizzledTile {
 public:
  static constexpr int kCopiesPerRow = kWidth / kCopyWidth;

  // Where a row's numbers from `column` on are. That must be a multiple of kCopyWidth.
  __device__ T* at(uint32_t row, uint32_t column) {
    const uint32_t permutation = row / (kLineCopies / kPermuted) % kPermuted;
    return &rows_[row][column ^ (permutation * kCopyWidth)];
  }

  __device__ Square square(int row, int column) {
    Square square;
    load_matrices(square.words, at(row + lane() % kSquare, column + lane() / kSquare * kCopyWidth));
    return square;
  }

 private:
  static constexpr int kLineCopies = kLineBytes / sizeof(T) / kCopyWidth;
  static constexpr int kPermuted = kCopiesPerRow < kLineCopies ? kCopiesPerRow : kLineCopies;

  T rows_[kRows][kWidth];
};

}  // namespace opyard::nvidia
