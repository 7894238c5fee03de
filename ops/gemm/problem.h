// A call of `gemm` as its kernels see it: matrices with two strides, and square tiles of the
// output.
#pragma once

#include "generated/ops/gemm.h"
#include "ops/common/dtypes.h"

namespace opyard {

// One matrix of a batch, from some row and column on.
struct MatrixView {
  void* data;
  DType dtype;
  int64_t first;  // the offset of its corner, in elements
  int64_t rows, columns, row_stride, column_stride;

  OPYARD_HOST_DEVICE int64_t offset(int64_t row, int64_t column) const {
    return first + row * row_stride + column * column_stride;
  }

  // The part whose corner is at this row and column.
  OPYARD_HOST_DEVICE MatrixView from(int64_t row, int64_t column) const {
    return {data,       dtype,        offset(row, column), rows - row, columns - column,
            row_stride, column_stride};
  }
};

class Matrices {
 public:
  explicit Matrices(const Tensor& tensor) : tensor_(tensor) {
    if (!tensor.present) return;
    require_float_type(tensor.dtype);
    const int64_t rows = tensor.shape[tensor.rank - 2], columns = tensor.shape[tensor.rank - 1];
    first_ = {tensor.data, tensor.dtype, 0, rows, columns, tensor.stride(-2), tensor.stride(-1)};
  }

  OPYARD_HOST_DEVICE MatrixView operator[](int64_t number) const {
    MatrixView matrix = first_;
    if (matrix.rows > 0) matrix.first = tensor_.row_offset(number * matrix.rows);
    return matrix;
  }

 private:
  Tensor tensor_;
  MatrixView first_{};
};

struct TiledGemm {
  static constexpr int kSide = 64;

  // What one tile of the output reads and writes. Each view starts at the tile.
  struct Tile {
    MatrixView a, b, c, out;
  };

  explicit TiledGemm(const Gemm& op)
      : a(op.a),
        b(op.b),
        c(op.c),
        out(op.out),
        alpha(op.alpha),
        beta(op.beta),
        adds_c(op.c.present && op.beta != 0),
        tiles_down(ceil_div(op.M, kSide)),
        tiles_across(ceil_div(op.N, kSide)),
        tiles(op.rows * tiles_down * tiles_across) {}

  // Neighbouring tiles share their columns of `b`.
  OPYARD_HOST_DEVICE Tile tile(int64_t number) const {
    const int64_t row = number % tiles_down * kSide;
    const int64_t column = number / tiles_down % tiles_across * kSide;
    const int64_t matrix = number / tiles_down / tiles_across;
    return {a[matrix].from(row, 0), b[matrix].from(0, column), c[matrix].from(row, column),
            out[matrix].from(row, column)};
  }

  Matrices a, b, c, out;
  float alpha, beta;
  bool adds_c;
  int64_t tiles_down, tiles_across, tiles;
};

}  // namespace opyard
