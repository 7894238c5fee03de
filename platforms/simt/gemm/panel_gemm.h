// The portable GEMM: a block multiplies a tile of rows by a panel of quantised weights, in float32.
#pragma once

#include "platforms/simt/packing.h"

namespace opyard::OPYARD_TARGET {

constexpr int kTileRows = 32;

// Channels taken at a time. A group holds whole steps, so a column has one scale for each.
constexpr int kStep = 32;

// One column's weights for a step.
struct StepWeights {
  const uint8_t* bytes;
  uint16_t scale;
  int zero;
};

// One panel of what pack_experts wrote.
struct PackedPanel {
  const DevicePanels& all;
  int64_t expert, panel;
  int bit, group_size;
  const int32_t* orders;  // may be null

  __device__ int channels() const { return all.groups * group_size; }
  __device__ uint32_t channel(int k) const { return orders ? orders[expert * channels() + k] : k; }

  __device__ StepWeights step(int column, int first) const {
    auto& record = all.record(expert, panel, first / group_size);
    const int piece = first % group_size * bit / 8 / kPieceBytes;
    return {record.pieces()[piece * kPanelWidth + column].bytes, record.scales[column],
            record.zeros[column]};
  }

  // Where channel `k` of a step is, in bits. At 8 bits a step spans two pieces.
  __device__ int place(int k) const {
    if (bit == 4) return 4 * DeviceLayout::place(k, 4);
    return 8 *
           (k / kPieceBytes * kPanelWidth * kPieceBytes + DeviceLayout::place(k % kPieceBytes, 8));
  }
};

// The whole block calls it. `row_of(r)` is the tile's row r, or null to leave it out; for each of
// the others, `write(r, column, a, b)` gets the sums of the panel's columns `column` and `column +
// 32`.
template <class T, class Panel, class RowOf, class Write>
__device__ void multiply_panel(const Panel& panel, RowOf row_of, Write write) {
  static_assert(kStep == kGateWidth, "a thread's column is also the channel that it loads");
  constexpr int kBands = kThreads / kGateWidth, kMine = kTileRows / kBands;
  constexpr int kLoads = kStep * kPanelWidth / kThreads;
  __shared__ float weights[kStep][kPanelWidth], inputs[kTileRows][kStep];

  // Rows are dealt round the bands, so a short tile leaves each thread little to do.
  const int column = threadIdx.x % kGateWidth, band = threadIdx.x / kGateWidth;
  const T* rows[kMine];
  for (int i = 0; i < kMine; ++i) rows[i] = row_of(i * kBands + band);

  float sums[kMine][2] = {};
  const int channels = panel.channels();
  for (int first = 0; first < channels; first += kStep) {
    __syncthreads();  // the last step is still being read
    const uint32_t channel = panel.channel(first + column);
    for (int i = 0; i < kMine; ++i) {
      if (!rows[i]) continue;
      inputs[i * kBands + band][column] =
          channel < uint32_t(channels) ? to_float(rows[i][channel]) : 0;
    }
    const StepWeights step = panel.step(threadIdx.x % kPanelWidth, first);
    const float scale = widen<T>(step.scale);
    for (int j = 0; j < kLoads; ++j) {
      const int k = threadIdx.x / kPanelWidth * kLoads + j, place = panel.place(k);
      const int level = step.bytes[place >> 3] >> (place & 7) & ((1 << panel.bit) - 1);
      weights[k][threadIdx.x % kPanelWidth] = (level - step.zero) * scale;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kMine; ++i) {
      if (!rows[i]) continue;
      float a = 0, b = 0;
      for (int k = 0; k < kStep; ++k) {
        const float x = inputs[i * kBands + band][k];
        a += x * weights[k][column];
        b += x * weights[k][column + kGateWidth];
      }
      sums[i][0] += a, sums[i][1] += b;
    }
  }
  for (int i = 0; i < kMine; ++i) {
    if (rows[i]) write(i * kBands + band, column, sums[i][0], sums[i][1]);
  }
}

}  // namespace opyard::OPYARD_TARGET
