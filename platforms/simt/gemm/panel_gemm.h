// The scalar GEMM: a block multiplies a tile of rows by a panel of quantised weights, in float32.
// It works a step at a time. A group holds whole steps, so a column has one header for each.
#pragma once

#include "core/layout.h"
#include "generated/decoders/simt.h"
#include "platforms/simt/divisor.h"
#include "platforms/simt/gemm/decoder.h"
#include "platforms/simt/gemm/packing.h"

namespace opyard::OPYARD_TARGET {

constexpr int kTileRows = 32;

// Which of the equal parts of a panel's columns a block takes.
struct PanelPart {
  int number = 0, count = 1;
};

// One column's weights for a step.
template <class Format, class T>
struct StepWeights {
  using Decoder = ScalarDecoder<Format, T>;

  const uint8_t* codes;
  ColumnHeader header;

  __device__ float weight(int code) const {
    const float scaled = Decoder::value(header, code) * Decoder::scale(header);
    if constexpr (Format::kHasMinimum) {
      return scaled + Decoder::minimum(header);
    } else {
      return scaled;
    }
  }
};

// What pack_weights wrote.
struct PackedWeights : Panels {
  int group_size, channels;
  Divisor by_group_size;
  const int32_t* orders;  // a row for each expert, or null

  PackedWeights(const Tensor& packed, const Layout& layout, const int32_t* orders)
      : Panels(packed),
        group_size(layout.group_size),
        channels(groups * group_size),
        by_group_size(group_size),
        orders(orders) {}
};

// One of its panels.
template <class Format, class T>
struct PackedPanel {
  using Record = DeviceRecord<Format>;
  static constexpr int kPieceStride = kPanelWidth;  // between a column's pieces

  const PackedWeights& all;
  int64_t expert;
  uint8_t* records;

  __device__ PackedPanel(const PackedWeights& all, int64_t expert, int64_t panel)
      : all(all), expert(expert), records(all.address(expert, panel)) {}

  __device__ int channels() const { return all.channels; }
  __device__ int group_size() const { return all.group_size; }
  __device__ bool is_reordered() const { return all.orders; }

  // Which of a piece's codes its channel `k` has.
  __device__ static int place(int k) { return DevicePacking<Format>::place(k); }

  // The input's channel that the panel's channel `k` is multiplied by.
  __device__ uint32_t input_channel(int k) const {
    return all.orders ? all.orders[expert * channels() + k] : k;
  }

  // Does nothing past the panel's end.
  __device__ void prefetch_line(int number) const {
    constexpr int kBytesOfLine = 128;
    const int at = number * kBytesOfLine;
    if (at < all.groups * all.record_bytes) prefetch_line_to_l2(records + at);
  }

  __device__ StepWeights<Format, T> step(int column, int first_channel) const {
    const uint32_t group = all.by_group_size.quotient(first_channel);
    Record& record = *reinterpret_cast<Record*>(records + group * all.record_bytes);
    const uint32_t number = all.by_group_size.remainder(first_channel) / kStepChannels<Format>;
    return {record.step_pieces(number)[column].bytes,
            ColumnHeader::of(record.headers(number), column)};
  }

  // The code of the step's channel `k`. A step may span two pieces, between which lie those of the
  // other columns.
  __device__ static int code(const StepWeights<Format, T>& step, int k) {
    using Packing = DevicePacking<Format>;
    constexpr int kChannels = Record::kPieceChannels, kHighMask = (1 << Format::kHighBits) - 1;
    const int at = k / kChannels * kPieceStride * kChannels + place(k % kChannels);
    const int high = (step.header.high_bits >> Packing::high_place(k)) & kHighMask;
    return high << Format::kBits | code_at<Format::kBits>(step.codes, at);
  }
};

// The whole block calls this. `row_of(r)` is the tile's row r, or null to leave it out. For each
// other row, `write(r, column, a, b)` gets the sums of the panel's `column` and `column + 32`.
template <class Format, class T, class Panel, class RowOf, class Write>
__device__ void multiply_panel(const Panel& panel, RowOf row_of, Write write) {
  constexpr int kStep = kStepChannels<Format>;
  constexpr int kBands = kThreads / kGateWidth, kRowsPerThread = kTileRows / kBands;
  constexpr int kCodesPerThread = kStep * kPanelWidth / kThreads;
  static_assert(kStep <= kGateWidth, "a thread's column is also the channel that it loads");
  __shared__ float weights[kStep][kPanelWidth], inputs[kTileRows][kStep];

  // Rows are dealt to the bands of threads in turn, so a short tile leaves each little to do.
  const int column = threadIdx.x % kGateWidth, band = threadIdx.x / kGateWidth;
  const T* rows[kRowsPerThread];
  for (int i = 0; i < kRowsPerThread; ++i) rows[i] = row_of(i * kBands + band);

  float sums[kRowsPerThread][2] = {};
  const int channels = panel.channels();
  for (int first = 0; first < channels; first += kStep) {
    __syncthreads();  // the last step is still being read
    if (column < kStep) {
      const uint32_t channel = panel.input_channel(first + column);
      for (int i = 0; i < kRowsPerThread; ++i) {
        if (!rows[i]) continue;
        inputs[i * kBands + band][column] =
            channel < uint32_t(channels) ? to_float(rows[i][channel]) : 0;
      }
    }
    const int decoded_column = threadIdx.x % kPanelWidth;
    const StepWeights<Format, T> step = panel.step(decoded_column, first);
    for (int j = 0; j < kCodesPerThread; ++j) {
      const int k = threadIdx.x / kPanelWidth * kCodesPerThread + j;
      weights[k][decoded_column] = step.weight(panel.code(step, k));
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) {
      if (!rows[i]) continue;
      float a = 0, b = 0;
      for (int k = 0; k < kStep; ++k) {
        const float x = inputs[i * kBands + band][k];
        a += x * weights[k][column];
        b += x * weights[k][column + kGateWidth];
      }
      sums[i][0] += a;
      sums[i][1] += b;
    }
  }
  for (int i = 0; i < kRowsPerThread; ++i) {
    if (rows[i]) write(i * kBands + band, column, sums[i][0], sums[i][1]);
  }
}

}  // namespace opyard::OPYARD_TARGET
