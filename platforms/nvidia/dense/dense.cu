// The GEMM for unquantised weights, on tensor cores from sm_80. A block's tiles of the input and
// the weights pass through a ring of stages in shared memory, whose copies run a few steps ahead.

#include "platforms/nvidia/dense/dense.h"

#include "platforms/nvidia/shared_tile.h"
#include "platforms/simt/dense/portable.h"

namespace opyard::nvidia {
namespace {

constexpr int kDenseWarps = 4, kDenseThreads = kDenseWarps * kWarpSize;

struct DenseLaunch {
  DenseGemm gemm;
  DenseGemmSchedule schedule;
  int64_t tasks;
  float* partial_sums;  // [parts, heads, rows, N], if there are several parts

  __device__ float* partial_row(int64_t part, int64_t head, int64_t row) const {
    return partial_sums + ((part * gemm.heads + head) * gemm.rows + row) * gemm.N;
  }
};

// One thread's share of the copies of an operand, which is the same columns of a few rows.
template <class T, int kRows, int kStep>
class OperandCopier {
  using Tile = SwizzledTile<T, kRows, kStep>;
  static constexpr int kRowsAtOnce = kDenseThreads / Tile::kCopiesPerRow;

 public:
  // `row_of(r)` is the tile's row r, or null for zeros.
  template <class RowOf>
  __device__ explicit OperandCopier(RowOf row_of) {
#pragma unroll
    for (int i = 0; i < kRows / kRowsAtOnce; ++i) rows_[i] = row_of(row(i));
  }

  __device__ void start(Tile& tile, int64_t first_channel, int64_t end_channel) const {
    const int column = threadIdx.x % Tile::kCopiesPerRow * kCopyWidth;
    const int64_t channel = first_channel + column;
#pragma unroll
    for (int i = 0; i < kRows / kRowsAtOnce; ++i) {
      copy_async_or_zero(tile.at(row(i), column), rows_[i] + channel,
                         rows_[i] && channel < end_channel);
    }
  }

 private:
  __device__ static int row(int i) { return i * kRowsAtOnce + threadIdx.x / Tile::kCopiesPerRow; }

  const T* rows_[kRows / kRowsAtOnce];
};

template <class T, int kRows, int kColumns, int kStep, int kStages>
class TileProduct {
  // The warps form a 1 x 4 grid in a tile of 16 rows, and a 2 x 2 grid in a taller one.
  static constexpr int kRowWarps = kRows == kSquare ? 1 : 2;
  static constexpr int kDown = kRows / kRowWarps / kSquare;
  static constexpr int kAcross = kColumns / (kDenseWarps / kRowWarps) / kSquare;

 public:
  struct Stage {
    SwizzledTile<T, kRows, kStep> inputs;
    SwizzledTile<T, kColumns, kStep> weights;
  };
  using Ring = Stage[kStages];

  // Neighbouring tasks have the same weights, which are then read from memory only once.
  __device__ TileProduct(const DenseLaunch& call, int64_t task) : call_(call), gemm_(call.gemm) {
    const int64_t down = ceil_div(gemm_.rows, kRows), across = ceil_div(gemm_.N, kColumns);
    first_row_ = task % down * kRows;
    first_n_ = task / down % across * kColumns;
    head_ = task / down / across % gemm_.heads;
    part_ = task / down / across / gemm_.heads;
  }

  __device__ void multiply(Ring& ring) {
    const OperandCopier<T, kRows, kStep> inputs(
        [&](int r) { return gemm_.input_row<T>(head_, first_row_ + r); });
    const OperandCopier<T, kColumns, kStep> weights(
        [&](int r) { return gemm_.weight_row<T>(head_, first_n_ + r); });
    const int64_t first = part_ * call_.schedule.part_channels;
    const int64_t end = lesser(first + call_.schedule.part_channels, gemm_.K);
    const int64_t steps = ceil_div(end - first, kStep);

    // A step past the end commits an empty group, so that the number of pending groups stays fixed.
    const auto copy_step = [&](int64_t step) {
      if (step < steps) {
        inputs.start(ring[step % kStages].inputs, first + step * kStep, end);
        weights.start(ring[step % kStages].weights, first + step * kStep, end);
      }
      commit_copies();
    };
    for (int step = 0; step < kStages - 1; ++step) copy_step(step);
    for (int64_t step = 0; step < steps; ++step) {
      wait_for_copies<kStages - 2>();
      __syncthreads();  // this step has arrived, and no warp still reads the one before
      copy_step(step + kStages - 1);
      multiply_step(ring[step % kStages]);
    }
  }

  __device__ void write() const {
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int i = 0; i < 2 * kDown; ++i) {
      const int64_t row = first_row_ + warp_row() + 8 * i + lane / 4;
      if (row >= gemm_.rows) continue;
      const int64_t offset = gemm_.out_offset(head_, row);
#pragma unroll
      for (int j = 0; j < 2 * kAcross; ++j) {
#pragma unroll
        for (int k = 0; k < 2; ++k) {
          const int64_t n = first_n_ + warp_column() + 8 * j + 2 * (lane % 4) + k;
          const float sum = sums_[i / 2][j / 2][j % 2][i % 2 * 2 + k];
          if (n >= gemm_.N) continue;
          if (call_.schedule.parts > 1) {
            call_.partial_row(part_, head_, row)[n] = sum;
          } else {
            gemm_.finish<T>(offset, n, sum);
          }
        }
      }
    }
  }

 private:
  __device__ static int warp() { return threadIdx.x / kWarpSize; }
  __device__ static int warp_row() { return warp() % kRowWarps * kDown * kSquare; }
  __device__ static int warp_column() { return warp() / kRowWarps * kAcross * kSquare; }

  __device__ void multiply_step(Stage& stage) {
#pragma unroll
    for (int k = 0; k < kStep; k += kSquare) {
      Square inputs[kDown];
#pragma unroll
      for (int i = 0; i < kDown; ++i) inputs[i] = stage.inputs.square(warp_row() + i * kSquare, k);
#pragma unroll
      for (int j = 0; j < kAcross; ++j) {
        const Square weights = stage.weights.square(warp_column() + j * kSquare, k);
#pragma unroll
        for (int i = 0; i < kDown; ++i) multiply_by_rows<T>(sums_[i][j], inputs[i], weights);
      }
    }
  }

  const DenseLaunch& call_;
  const DenseGemm& gemm_;
  int64_t first_row_, first_n_, head_, part_;
  SquareSums sums_[kDown][kAcross] = {};
};

template <class Product>
__global__ __launch_bounds__(kDenseThreads, 2) void multiply_tiles(const DenseLaunch call) {
  begin_kernel();
  for (int64_t task = blockIdx.x; task < call.tasks; task += gridDim.x) {
    Product product(call, task);
    product.multiply(dynamic_shared<typename Product::Ring>());
    product.write();
    __syncthreads();  // the next task's copies must not overtake this one's readers
  }
}

// A thread takes one number of the output.
template <class T>
__global__ void add_dense_parts(const DenseLaunch call) {
  begin_kernel();
  const DenseGemm& gemm = call.gemm;
  const int64_t at = first_thread(), n = at % gemm.N;
  const int64_t row = at / gemm.N % gemm.rows, head = at / gemm.N / gemm.rows;
  if (head >= gemm.heads) return;
  float sum = 0;
#pragma unroll 8
  for (int part = 0; part < call.schedule.parts; ++part) {
    sum += call.partial_row(part, head, row)[n];
  }
  gemm.finish<T>(gemm.out_offset(head, row), n, sum);
}

template <const DenseTile& kTile>
void launch_tiles(const DenseLaunch& call, const Context& context) {
  with_half_type(call.gemm.input.dtype, [&](auto type) {
    using T = decltype(type);
    using Product = TileProduct<T, kTile.rows, kTile.columns, kTile.step, kTile.stages>;
    const Threads threads(kDenseThreads, sizeof(typename Product::Ring));
    launch(multiply_tiles<Product>, blocks_for(call.tasks), threads, context, call);
    if (call.schedule.parts == 1) return;
    const int64_t outputs = call.gemm.heads * call.gemm.rows * call.gemm.N;
    launch(add_dense_parts<T>, ceil_div(outputs, kThreads), kThreads, context, call);
  });
}

// Whether every row of both operands can be copied in whole, aligned pieces of 16 bytes.
bool suits_async_copies(const DenseGemm& gemm) {
  const auto is_whole = [](int64_t numbers) { return numbers % kCopyWidth == 0; };
  const auto is_aligned = [](const void* at) { return reinterpret_cast<uintptr_t>(at) % 16 == 0; };
  const Tensor& input = gemm.input;
  return is_aligned(input.data) && is_aligned(gemm.weight) && is_whole(gemm.K) &&
         std::all_of(input.strides, input.strides + input.rank - 1, is_whole) &&
         is_whole(gemm.input_head_stride) && is_whole(gemm.weight_head_stride) &&
         is_whole(gemm.weight_row_stride);
}

}  // namespace

void multiply_dense(const DenseGemm& gemm, const DenseGemmSchedule& schedule, float* partial_sums,
                    const Context& context) {
  if (!suits_async_copies(gemm)) return multiply_portably(gemm, context);
  if (schedule.tile.rows == kStreamedDenseTile.rows) return multiply_streamed(gemm, context);
  const int64_t tiles = schedule.tile.count({gemm.rows, gemm.heads, gemm.N, gemm.K});
  const DenseLaunch call{gemm, schedule, tiles * schedule.parts, partial_sums};
  if (schedule.tile.rows == kDenseTileOf16.rows) {
    launch_tiles<kDenseTileOf16>(call, context);
  } else if (schedule.tile.rows == kDenseTileOf32.rows) {
    launch_tiles<kDenseTileOf32>(call, context);
  } else if (schedule.tile.rows == kDenseTileOf64.rows) {
    launch_tiles<kDenseTileOf64>(call, context);
  } else {
    launch_tiles<kDenseTileOf128>(call, context);
  }
}

}  // namespace opyard::nvidia
