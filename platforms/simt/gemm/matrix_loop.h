// Quantised weights on matrix instructions. No weight is rounded: the instruction takes the codes'
// values, which are exact in the input's type, and each group's sums are then scaled in float32.
#pragma once

#include "platforms/simt/gemm/matrix_gemm.h"
#include "platforms/simt/gemm/panel_loads.h"

namespace opyard::OPYARD_TARGET {

// A matrix whose tiles are all the same one.
template <class T>
struct RepeatedTile {
  static constexpr int kStride = SharedMatrix<T, kMatrixSide, kMatrixSide>::kStride;

  SharedMatrix<T, kMatrixSide, kMatrixSide> tile;

  __device__ T* at(int, int) { return tile.at(0, 0); }
};

// A thread's share of a slice of a panel: a few steps of one column.
template <class Format, class T, class Panel>
class MovedSteps {
  static constexpr int kStep = kStepChannels<Format>, kSteps = kSliceWidth / kStep;
  static constexpr int kBands = kThreads / kPanelWidth, kTurns = kSteps / kBands;
  static_assert(kPanelWidth == kSquareSide && kTurns * kBands * kStep == kSliceWidth);
  using Step = LoadedStep<Format, T, Panel>;
  using Sums = typename Matrix<T>::Sums;

 public:
  struct Shared {
    RepeatedTile<T> ones, numbers;
    float scales[kSteps][kPanelWidth], minimums[kSteps][kPanelWidth];
  };

  __device__ MovedSteps(const Panel& panel, Shared& shared) : panel_(panel), shared_(shared) {
    load(0);
    find_columns();
  }

  // The next loads start first, so that they are in flight during the decoding.
  __device__ void put_and_load(SquareSlice<T>& slice, int next) {
    Step loaded[kTurns];
    for (int turn = 0; turn < kTurns; ++turn) loaded[turn] = steps_[turn];
    load(next);
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const Step& step = loaded[turn];
      const bool exists = next - kSliceWidth + number(turn) * kStep < panel_.channels();
      shared_.scales[number(turn)][column()] = exists ? step.scale() : 0;
      if (Format::kHasMinimum)
        shared_.minimums[number(turn)][column()] = exists ? step.minimum() : 0;
#pragma unroll
      for (int k = 0; k < kStep; k += kChunk) {
        Chunk values;
#pragma unroll
        for (int i = 0; i < kChunk; ++i) values[i] = step.value(k + i);
        store_aligned(slice.at(column(), number(turn) * kStep + k), values);
      }
    }
  }

  __device__ void multiply(SquareTiles<T>& sums, SquareSlice<T>& inputs, SquareSlice<T>& values) {
    if (!Format::kHasSubgroups && panel_.group_size() % kSliceWidth == 0) {
      add_scaled_runs<kSliceWidth>(sums, inputs, values);
    } else {
      add_scaled_runs<kStep>(sums, inputs, values);
    }
  }

 private:
  // Each run of kRun channels must have one scale and one minimum for a column.
  template <int kRun>
  __device__ void add_scaled_runs(SquareTiles<T>& tiles, SquareSlice<T>& inputs,
                                  SquareSlice<T>& values) {
    tiles.for_my_tiles([&](Sums& sums, int row, int column) {
      const auto add_run = [&](int first, auto& weights, const float* factors) {
        Sums products;
        Matrix<T>::clear(products);
#pragma unroll
        for (int k = first; k < first + kRun; k += kMatrixSide) {
          Matrix<T>::multiply_add(products, Matrix<T>::load_left(inputs.at(row, k), inputs.kStride),
                                  Matrix<T>::template load_right</*kTransposed=*/true>(
                                      weights.at(column, k), weights.kStride));
        }
#pragma unroll
        for (int j = 0; j < Sums::num_elements; ++j) {
          sums.x[j] += products.x[j] * factors[column + columns_[j]];
        }
      };
#pragma unroll
      for (int first = 0; first < kSliceWidth; first += kRun) {
        add_run(first, values, shared_.scales[first / kStep]);
        if constexpr (Format::kHasMinimum) {
          add_run(first, shared_.ones, shared_.minimums[first / kStep]);
        }
      }
    });
  }

  __device__ static int column() { return threadIdx.x % kPanelWidth; }
  __device__ static int number(int turn) { return turn * kBands + threadIdx.x / kPanelWidth; }

  // Past the end it loads the last step again, since a branch would delay the loads.
  __device__ void load(int first) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const int channel = min(first + number(turn) * kStep, panel_.channels() - kStep);
      steps_[turn] = Step::of(panel_, column(), channel);
    }
  }

  // wmma does not say which sums a lane has. So this computes a tile whose sums are their columns.
  __device__ void find_columns() {
    const int n = threadIdx.x / kMatrixSide, k = threadIdx.x % kMatrixSide;
    *shared_.ones.tile.at(n, k) = from_float<T>(1);
    *shared_.numbers.tile.at(n, k) = from_float<T>(k == 0 ? n : 0);
    __syncthreads();
    constexpr int kStride = RepeatedTile<T>::kStride;
    Sums sums;
    Matrix<T>::clear(sums);
    Matrix<T>::multiply_add(
        sums, Matrix<T>::load_left(shared_.ones.at(0, 0), kStride),
        Matrix<T>::template load_right</*kTransposed=*/true>(shared_.numbers.at(0, 0), kStride));
#pragma unroll
    for (int j = 0; j < Sums::num_elements; ++j) columns_[j] = int(sums.x[j]) % kMatrixSide;
  }

  const Panel& panel_;
  Shared& shared_;
  Step steps_[kTurns];
  int columns_[Sums::num_elements];
};

struct MatrixLoop {
  static constexpr int kRows = kSquareSide, kBlocks = kMatrixBlocks;

  static int panel_parts(int64_t /*panels*/) { return 1; }

  template <class Format, class T, class Panel, class RowOf, class Write>
  __device__ static void multiply(const Panel& panel, PanelPart, RowOf row_of, Write write) {
    __shared__ typename MovedSteps<Format, T, Panel>::Shared shared;
    MovedSteps<Format, T, Panel> weights(panel, shared);
    const auto load_chunk = [&](const T* row, int first) {
      Loading<T> chunk[1] = {};
      if (first < panel.channels()) load_inputs(panel, row, first, chunk);
      return chunk[0];
    };
    multiply_square<T>(panel.channels(), row_of, load_chunk, weights, write);
  }
};

}  // namespace opyard::OPYARD_TARGET
