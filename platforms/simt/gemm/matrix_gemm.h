// The main loop on matrix instructions, for quantised and unquantised weights: a block computes a
// square of the output. Each slice is loaded into registers while the one before it is multiplied.
#pragma once

#include "platforms/simt/matrix_tiles.h"

namespace opyard::OPYARD_TARGET {

constexpr int kSquareSide = 64, kMovedRows = kSquareSide / kMatrixSide;

template <class T>
using SquareSlice = SharedMatrix<T, kSquareSide>;
template <class T>
using SquareTiles = MatrixTiles<T, kSquareSide, kSquareSide>;

// A thread's share of a slice of rows. `load_chunk(row, channel)` gives zeros past the row's end.
template <class T, class LoadChunk>
class MovedRows {
 public:
  // A row that is null stays unset in shared memory, which spoils no sums but its own.
  template <class RowOf>
  __device__ MovedRows(RowOf row_of, LoadChunk load_chunk) : load_chunk_(load_chunk) {
#pragma unroll
    for (int i = 0; i < kMovedRows; ++i) rows_[i] = row_of(moved_row(i));
    load(0);
  }

  __device__ bool has(int i) const { return rows_[i]; }

  __device__ void put_and_load(SquareSlice<T>& slice, int64_t next) {
#pragma unroll
    for (int i = 0; i < kMovedRows; ++i) {
      if (rows_[i]) slice.put(moved_row(i), moved_column(), chunks_[i]);
    }
    load(next);
  }

  // For when these rows are the weights.
  __device__ static void multiply(SquareTiles<T>& sums, SquareSlice<T>& inputs,
                                  SquareSlice<T>& weights) {
    sums.template add_product<kSliceWidth, /*kTransposed=*/true>(inputs, weights);
  }

 private:
  __device__ void load(int64_t first) {
#pragma unroll
    for (int i = 0; i < kMovedRows; ++i) {
      if (rows_[i]) chunks_[i] = load_chunk_(rows_[i], first + moved_column());
    }
  }

  LoadChunk load_chunk_;
  const T* rows_[kMovedRows];
  Loading<T> chunks_[kMovedRows];
};

// Counts the rows up to the last one in use, rounded up to whole tiles. This is also a barrier.
template <class T, class LoadChunk>
__device__ int count_used_rows(const MovedRows<T, LoadChunk>& rows) {
  __shared__ uint64_t flags[kMovedRows][kMatrixSide / 8];  // a byte for each row
#pragma unroll
  for (int i = 0; i < kMovedRows; ++i) {
    if (moved_column() == 0) reinterpret_cast<uint8_t*>(flags)[moved_row(i)] = rows.has(i);
  }
  __syncthreads();
  int used = 0;
  for (int i = 0; i < kMovedRows; ++i) {
    if (flags[i][0] | flags[i][1]) used = (i + 1) * kMatrixSide;
  }
  return used;
}

// `row_of` and `write` are as for multiply_panel, and `weights` is like MovedRows.
template <class T, class RowOf, class LoadChunk, class Weights, class Write>
__device__ void multiply_square(int64_t channels, RowOf row_of, LoadChunk load_chunk,
                                Weights& weights, Write write) {
  __shared__ SquareSlice<T> input_slice;
  __shared__ union {
    SquareSlice<T> weight_slice;
    SharedMatrix<float, kSquareSide, kSquareSide> sums;
  } shared;

  MovedRows<T, LoadChunk> inputs(row_of, load_chunk);
  const int used_rows = count_used_rows(inputs);  // after which the last square's sums are free
  SquareTiles<T> tiles(used_rows / kMatrixSide * SquareTiles<T>::kAcross);
  for (int64_t first = 0; first < channels; first += kSliceWidth) {
    weights.put_and_load(shared.weight_slice, first + kSliceWidth);
    inputs.put_and_load(input_slice, first + kSliceWidth);
    __syncthreads();
    weights.multiply(tiles, input_slice, shared.weight_slice);
    __syncthreads();
  }
  tiles.store(shared.sums);
  __syncthreads();

  constexpr int kHalf = kSquareSide / 2;
  const int column = threadIdx.x % kHalf;
  for (int r = threadIdx.x / kHalf; r < used_rows; r += kThreads / kHalf) {
    if (row_of(r)) write(r, column, *shared.sums.at(r, column), *shared.sums.at(r, column + kHalf));
  }
}

}  // namespace opyard::OPYARD_TARGET
