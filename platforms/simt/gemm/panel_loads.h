// Wide loads of a panel's codes, and of the inputs that they are multiplied by.
#pragma once

#include "platforms/simt/chunk.h"
#include "platforms/simt/gemm/panel_gemm.h"

namespace opyard::OPYARD_TARGET {

// One column's step, in registers. Until it is read, further loads can start.
template <class Format, class T, class Panel>
struct LoadedStep {
  using Record = DeviceRecord<Format>;
  using Decoder = ScalarDecoder<Format, T>;

  struct alignas(Record::kPieceBytes) Words {
    uint32_t words[Record::kPieceBytes / 4];
  } pieces[Record::kStepPieces];
  ColumnHeader header;

  __device__ static LoadedStep of(const Panel& panel, int column, int channel) {
    LoadedStep loaded;
    const StepWeights<Format, T> step = panel.step(column, channel);
    for (int i = 0; i < Record::kStepPieces; ++i) {
      loaded.pieces[i] = reinterpret_cast<const Words*>(step.codes)[i * Panel::kPieceStride];
    }
    loaded.header = step.header;
    return loaded;
  }

  // The decoder's value for the step's channel `k`, which should be a constant once unrolled.
  __device__ float value(int k) const {
    constexpr uint32_t kMask = (1 << Format::kBits) - 1, kHighMask = (1 << Format::kHighBits) - 1;
    const uint32_t bit = Panel::place(k % Record::kPieceChannels) * Format::kBits;
    const uint32_t word = pieces[k / Record::kPieceChannels].words[bit / 32];
    if constexpr (kIsCodeMinusZero<Format>) {
      // The code stays where it is, in the mantissa of a power of two that makes its lowest bit
      // worth 1. That saves a shift and a conversion, which would limit the speed.
      constexpr uint32_t kExponentBits = 0xFF << 23;
      const uint32_t shift = bit % 16, power = (127 + 23 - shift) << 23;
      const uint32_t code = (word >> (bit & 16)) & (kMask << shift);
      const float zero = __uint_as_float(power) + float(header.zero);
      // This exponent is `power`, but from a register, so the mask and the OR are one instruction.
      return __uint_as_float(code | (__float_as_uint(zero) & kExponentBits)) - zero;
    } else {
      const uint32_t high = (header.high_bits >> DevicePacking<Format>::high_place(k)) & kHighMask;
      return Decoder::value(header, high << Format::kBits | ((word >> bit % 32) & kMask));
    }
  }

  __device__ float scale() const { return Decoder::scale(header); }
  __device__ float minimum() const {
    if constexpr (Format::kHasMinimum) {
      return Decoder::minimum(header);
    } else {
      return 0;
    }
  }
};

template <class Panel, class T>
__device__ Loading<T> gather_inputs(const Panel& panel, const T* row, int first) {
  Loading<T> chunk{};
#pragma unroll
  for (int i = 0; i < kChunk; ++i) {
    const uint32_t channel = panel.input_channel(first + i);
    if (channel >= uint32_t(panel.channels())) continue;
    chunk.words[i / 2] |= uint32_t{reinterpret_cast<const uint16_t*>(row)[channel]} << (i % 2 * 16);
  }
  return chunk;
}

// Loads what the panel's channels from `first` on are multiplied by. The panel must have them all.
template <class Panel, class T, int kChunks>
__device__ void load_inputs(const Panel& panel, const T* row, int first,
                            Loading<T> (&chunks)[kChunks]) {
  if (!panel.is_reordered() && Aligned<T>::fits(row, kChunk)) {
#pragma unroll
    for (int i = 0; i < kChunks; ++i) chunks[i] = start_aligned_load(row + first + i * kChunk);
    return;
  }
  // The array is shifted at each turn, since a variable index would move it out of registers.
#pragma unroll 1
  for (int at = first; at < first + kChunks * kChunk; at += kChunk) {
    for (int i = 0; i < kChunks - 1; ++i) chunks[i] = chunks[i + 1];
    chunks[kChunks - 1] = gather_inputs(panel, row, at);
  }
}

}  // namespace opyard::OPYARD_TARGET
