// The main loop of `linear` and `batched_linear`, on weights that are not quantised.
//
// Weights are read where they lie, a vector of channels at a time. Each output keeps one vector of
// sums, whose lanes are added at the end. That order is the same for any batch.
#pragma once

#include "platforms/cpu/schedule.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET::dense {

// The sums of a tile, its weights and one input fill the registers.
constexpr int kTileRows = 4, kTileOutputs = kLanes == 16 ? 6 : 3;
// A task's weights stay in L2 for all its rows.
constexpr int kTaskRows = cpu_schedule::kDenseTaskRows;
constexpr int kTaskOutputs = cpu_schedule::kDenseTaskOutputs;
constexpr int kStagedFloats = 4096;  // inputs that stay in L1

// out = input @ weight.T + bias. Each matrix is the rows of a tensor, so it may have any strides.
struct Product {
  Tensor input, weight, bias, out;
  int64_t rows, outputs, channels;
  int task_outputs = kTaskOutputs;  // a whole number of tiles, and at most kTaskOutputs
};

using Sums = Floats[kTileRows];  // of one output

// Adds `depth` channels from `first` to a tile's sums. `staged` is [depth / kLanes][kRows] vectors.
template <int kRows, class T>
void add_to_tile(const Floats* staged, const T* const* weights, int64_t first, int64_t depth,
                 Sums* sums) {
  Floats tile[kTileOutputs][kRows];
  for (int n = 0; n < kTileOutputs; ++n) {
    for (int r = 0; r < kRows; ++r) tile[n][r] = sums[n][r];
  }
  const auto add_channels = [&](int64_t k, int64_t count) __attribute__((always_inline)) {
    Floats weight[kTileOutputs];
    for (int n = 0; n < kTileOutputs; ++n) weight[n] = load(weights[n] + first + k, count);
    for (int r = 0; r < kRows; ++r) {
      const Floats x = *staged++;
      for (int n = 0; n < kTileOutputs; ++n) tile[n][r] = multiply_add(x, weight[n], tile[n][r]);
    }
  };
  int64_t k = 0;
  for (; k + kLanes <= depth; k += kLanes) add_channels(k, kLanes);
  if (k < depth) add_channels(k, depth - k);
  for (int n = 0; n < kTileOutputs; ++n) {
    for (int r = 0; r < kRows; ++r) sums[n][r] = tile[n][r];
  }
}

// Sums kRows inputs with a task's weights.
template <int kRows, class T>
void sum_rows(const T* const* inputs, const T* const* weights, int outputs, int64_t channels,
              Sums* sums) {
  constexpr int kStagedVectors = kStagedFloats / kLanes;
  constexpr int64_t kMaxDepth = kStagedVectors / kRows * kLanes;
  Floats staged[kStagedVectors];
  for (int64_t first = 0; first < channels; first += kMaxDepth) {
    const int64_t depth = lesser(kMaxDepth, channels - first);
    for (int64_t k = 0; k < depth; k += kLanes) {
      for (int r = 0; r < kRows; ++r) {
        staged[k / kLanes * kRows + r] = load(inputs[r] + first + k, depth - k);
      }
    }
    for (int n = 0; n < outputs; n += kTileOutputs) {
      add_to_tile<kRows>(staged, weights + n, first, depth, sums + n);
    }
  }
}

template <class T>
void write_outputs(const Product& product, int64_t row, int64_t first, Floats totals, int count) {
  if (product.bias.present) totals += load(product.bias.as<T>() + first, count);
  if (product.out.dtype == DType::float32) {
    store(product.out.row<float>(row) + first, totals, count);
  } else {
    store(product.out.row<T>(row) + first, totals, count);
  }
}

// For threads_for. Each tile of rows is a pass over the weights.
inline int64_t work(int64_t rows, const Tensor& weight) {
  constexpr int64_t kCap = 1 << 24;  // keeps the product from overflowing
  return lesser(ceil_div(rows, kTileRows), kCap) * lesser(weight.count(), kCap);
}

inline int64_t task_count(int64_t rows, int64_t outputs, int task_outputs = kTaskOutputs) {
  return ceil_div(rows, kTaskRows) * ceil_div(outputs, task_outputs);
}

// Neighbouring tasks share their rows, and follow one another through the weights.
template <class T>
void run_task(const Product& product, int64_t task) {
  constexpr decltype(&sum_rows<1, T>) kSumRows[kTileRows] = {sum_rows<1, T>, sum_rows<2, T>,
                                                             sum_rows<3, T>, sum_rows<4, T>};
  const int64_t tasks_across = ceil_div(product.outputs, product.task_outputs);
  const int64_t first_row = task / tasks_across * kTaskRows;
  const int64_t end_row = lesser(first_row + kTaskRows, product.rows);
  const int64_t first_output = task % tasks_across * product.task_outputs;
  const int outputs = lesser(product.task_outputs, product.outputs - first_output);

  // A tile that passes the last output repeats it.
  const T* weights[kTaskOutputs];
  for (int n = 0; n < kTaskOutputs; ++n) {
    weights[n] = product.weight.row<T>(first_output + lesser(n, outputs - 1));
  }
  for (int64_t row = first_row; row < end_row; row += kTileRows) {
    const int rows = lesser(kTileRows, end_row - row);
    const T* inputs[kTileRows];
    for (int r = 0; r < rows; ++r) inputs[r] = product.input.row<T>(row + r);
    Sums sums[kTaskOutputs] = {};
    kSumRows[rows - 1](inputs, weights, outputs, product.channels, sums);

    for (int r = 0; r < rows; ++r) {
      for (int n = 0; n < outputs; n += kLanes) {
        const int count = lesser(kLanes, outputs - n);
        Floats totals{};
        for (int i = 0; i < count; ++i) totals[i] = sum_lanes(sums[n + i][r]);
        write_outputs<T>(product, row + r, first_output + n, totals, count);
      }
    }
  }
}

}  // namespace opyard::OPYARD_TARGET::dense
