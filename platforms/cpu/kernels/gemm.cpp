#include "generated/ops/gemm.h"

#include "ops/gemm/problem.h"
#include "platforms/cpu/lanes.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {
namespace {

// Operands are widened a square at a time, so one main loop serves every dtype and layout.
constexpr int kSide = TiledGemm::kSide, kVectorsAcross = kSide / kLanes;
using Square = Floats[kSide][kVectorsAcross];

// The sums that stay in registers.
constexpr int kBandRows = 4, kBandVectors = kLanes == 16 ? 4 : 2;

// Up to kLanes elements that are `stride` apart. Lanes past `count` load as 0.
__attribute__((noinline)) Floats load_strided(const MatrixView& matrix, int64_t offset,
                                              int64_t stride, int64_t count) {
  Floats x{};
  if (count <= 0) return x;
  with_float_type(matrix.dtype, [&](auto type) {
    using T = decltype(type);
    const T* from = static_cast<const T*>(matrix.data) + offset;
    T gathered[kLanes];
    if (stride != 1) {
      for (int i = 0; i < lesser(count, kLanes); ++i) gathered[i] = from[i * stride];
      from = gathered;
    }
    x = load(from, count);
  });
  return x;
}

Floats load_along_row(const MatrixView& matrix, int64_t row, int64_t column) {
  const int64_t count = row < matrix.rows ? matrix.columns - column : 0;
  return load_strided(matrix, matrix.offset(row, column), matrix.column_stride, count);
}

Floats load_down_column(const MatrixView& matrix, int64_t row, int64_t column) {
  const int64_t count = column < matrix.columns ? matrix.rows - row : 0;
  return load_strided(matrix, matrix.offset(row, column), matrix.row_stride, count);
}

// Zeros pad the matrix to the square's width, and to a multiple of kLanes rows.
void load_square(const MatrixView& matrix, Square& square) {
  const bool is_transposed = matrix.row_stride == 1 && matrix.column_stride != 1;
  for (int row = 0; row < lesser(matrix.rows, kSide); row += kLanes) {
    for (int column = 0; column < kSide; column += kLanes) {
      Floats block[kLanes];
      if (is_transposed) {
        for (int i = 0; i < kLanes; ++i) block[i] = load_down_column(matrix, row, column + i);
        transpose(block);
      } else {
        for (int i = 0; i < kLanes; ++i) block[i] = load_along_row(matrix, row + i, column);
      }
      for (int i = 0; i < kLanes; ++i) square[row + i][column / kLanes] = block[i];
    }
  }
}

// Adds to the sums of one band, whose corner is at `row` and `vector`.
void multiply_band(const Square& a, const Square& b, int depth, int row, int vector, Square& sums) {
  Floats band[kBandRows][kBandVectors] = {};
  for (int k = 0; k < depth; ++k) {
    for (int r = 0; r < kBandRows; ++r) {
      const Floats x = splat(reinterpret_cast<const float*>(a[row + r])[k]);
      for (int v = 0; v < kBandVectors; ++v) {
        band[r][v] = multiply_add(x, b[k][vector + v], band[r][v]);
      }
    }
  }
  for (int r = 0; r < kBandRows; ++r) {
    for (int v = 0; v < kBandVectors; ++v) sums[row + r][vector + v] += band[r][v];
  }
}

void run_tile(const TiledGemm& problem, const TiledGemm::Tile& tile) {
  const MatrixView& out = tile.out;
  const int rows = lesser(out.rows, kSide), vectors = ceil_div(lesser(out.columns, kSide), kLanes);
  Square a, b, sums = {};
  for (int64_t k = 0; k < tile.a.columns; k += kSide) {
    load_square(tile.a.from(0, k), a);
    load_square(tile.b.from(k, 0), b);
    const int depth = lesser(tile.a.columns - k, kSide);
    for (int row = 0; row < rows; row += kBandRows) {
      for (int v = 0; v < vectors; v += kBandVectors) multiply_band(a, b, depth, row, v, sums);
    }
  }
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < vectors * kLanes; column += kLanes) {
      Floats result = problem.alpha * sums[row][column / kLanes];
      if (problem.adds_c) result += problem.beta * load_along_row(tile.c, row, column);
      with_float_type(out.dtype, [&](auto type) {
        auto* to = static_cast<decltype(type)*>(out.data) + out.offset(row, column);
        store(to, result, out.columns - column);
      });
    }
  }
}

void run(const Gemm& op, const Context& context) {
  const TiledGemm problem(op);
  constexpr int64_t kCap = 1 << 24;  // keeps the product from overflowing
  const int64_t work = lesser(problem.tiles, kCap) * kSide * (op.K + kSide);
  parallel_for(threads_for(context, work), problem.tiles,
               [&](int64_t number) { run_tile(problem, problem.tile(number)); });
}

}  // namespace

const Kernel gemm = kernel_of<Gemm, run>();

}  // namespace opyard::OPYARD_TARGET
