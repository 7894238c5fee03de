#include "generated/ops/gemm.h"

#include "ops/gemm/problem.h"
#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET {
namespace {

// A block computes a tile, kDepth channels at a time. Its threads form a square, and each has every
// kThreadsAcross-th row and column.
constexpr int kSide = TiledGemm::kSide, kDepth = 32;
constexpr int kThreadsAcross = 16, kEach = kSide / kThreadsAcross;
static_assert(kThreadsAcross * kThreadsAcross == kThreads);

// Widens the corner of a matrix, and pads it with zeros. Neighbouring threads follow its memory,
// and the extra column spreads their stores over the banks.
template <int kRows, int kColumns>
__device__ void load_corner(const MatrixView& matrix, float (&to)[kRows][kColumns + 1]) {
  const bool is_transposed = matrix.row_stride < matrix.column_stride;
  for (int at = threadIdx.x; at < kRows * kColumns; at += kThreads) {
    const int row = is_transposed ? at % kRows : at / kColumns;
    const int column = is_transposed ? at / kRows : at % kColumns;
    const bool is_inside = row < matrix.rows && column < matrix.columns;
    to[row][column] =
        is_inside ? float_at(matrix.data, matrix.dtype, matrix.offset(row, column)) : 0;
  }
}

__device__ void finish(const TiledGemm& problem, const TiledGemm::Tile& tile, int row, int column,
                       float sum) {
  const MatrixView &c = tile.c, &out = tile.out;
  if (row >= out.rows || column >= out.columns) return;
  float result = problem.alpha * sum;
  if (problem.adds_c) result += problem.beta * float_at(c.data, c.dtype, c.offset(row, column));
  const int64_t at = out.offset(row, column);
  if (out.dtype == DType::float32) {
    static_cast<float*>(out.data)[at] = result;
  } else if (out.dtype == DType::float16) {
    static_cast<Float16*>(out.data)[at] = from_float<Float16>(result);
  } else {
    static_cast<BFloat16*>(out.data)[at] = from_float<BFloat16>(result);
  }
}

__global__ void multiply_tiles(const TiledGemm problem) {
  __shared__ float a[kSide][kDepth + 1], b[kDepth][kSide + 1];
  begin_kernel();
  const int row = threadIdx.x / kThreadsAcross, column = threadIdx.x % kThreadsAcross;
  for (int64_t number = blockIdx.x; number < problem.tiles; number += gridDim.x) {
    const TiledGemm::Tile tile = problem.tile(number);
    float sums[kEach][kEach] = {};
    for (int64_t first = 0; first < tile.a.columns; first += kDepth) {
      __syncthreads();  // the last step is still being read
      load_corner<kSide, kDepth>(tile.a.from(0, first), a);
      load_corner<kDepth, kSide>(tile.b.from(first, 0), b);
      __syncthreads();
      for (int k = 0; k < kDepth; ++k) {
#pragma unroll
        for (int i = 0; i < kEach; ++i) {
#pragma unroll
          for (int j = 0; j < kEach; ++j) {
            sums[i][j] += a[row + i * kThreadsAcross][k] * b[k][column + j * kThreadsAcross];
          }
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
#pragma unroll
      for (int j = 0; j < kEach; ++j) {
        finish(problem, tile, row + i * kThreadsAcross, column + j * kThreadsAcross, sums[i][j]);
      }
    }
  }
}

void run(const Gemm& op, const Context& context) {
  const TiledGemm problem(op);
  launch(multiply_tiles, blocks_for(problem.tiles), kThreads, context, problem);
}

}  // namespace

const Kernel gemm = kernel_of<Gemm, run>();

}  // namespace opyard::OPYARD_TARGET
