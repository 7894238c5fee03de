#pragma once

#include "platforms/cambricon/gemm.h"
#include "platforms/cambricon/weights.h"

namespace opyard::cambricon {

static_assert(kSide == kPanelWidth);

// A group is a whole number of these.
constexpr int kStep = 32;

// Gives a panel's codes for `depth` channels as floats [kDepth, kSide], in tiles[3].
__mlu_func__ void load_codes(const Weights& weights, uint8_t* first, int depth) {
  constexpr int kRowBytes = kSide * sizeof(uint32_t);
  const int codes_in_word = 32 / weights.bits, words = kDepth / codes_in_word;
  uint32_t *by_output = (uint32_t*)tiles[1], *by_word = (uint32_t*)tiles[2], *field = by_output;
  copy_runs(by_output, words * sizeof(uint32_t), first, weights.row_bytes, depth * weights.bits / 8,
            kSide, GDRAM2NRAM);
  __bang_transpose((float*)by_word, (float*)by_output, kSide, words);
  for (int place = 0; place < codes_in_word; ++place) {
    __bang_srl(field, by_word, place * weights.bits, words * kSide);
    __bang_band_scalar(field, field, (1u << weights.bits) - 1, words * kSide);
    copy_runs(tiles[3] + place * kSide, codes_in_word * kRowBytes, field, kRowBytes, kRowBytes,
              words, NRAM2NRAM);
  }
  __bang_int322float(tiles[3], (int32_t*)tiles[3], kTile, 0);
}

// Gives a panel's weights [kSide, kDepth] from this channel on, in tiles[0]. Channels past the last
// become 0. It overwrites the other tiles.
__mlu_func__ void dequantize(const Weights& weights, int64_t expert, int64_t panel,
                             int64_t channel) {
  const int depth = lesser(kDepth, weights.channels - channel);
  const int64_t place = panel * kSide;
  load_codes(weights, weights.codes(expert, place) + channel * weights.bits / 8, depth);
  float *scales = tiles[1], *zeros = tiles[1] + kSide;
  for (int at = 0; at < kDepth; at += kStep) {
    float* step = tiles[3] + at * kSide;
    if (at >= depth) {
      __bang_write_value(step, kStep * kSide, 0.f);
      continue;
    }
    const int64_t group = (channel + at) / weights.group_size;
    if (at == 0 || (channel + at) % weights.group_size == 0) {
      load(scales, weights.scales(expert, group), weights.dtype, place, kSide);
      __memcpy(staging, weights.zeros(expert, group) + place, kSide, GDRAM2NRAM);
      __bang_int82float(zeros, (int8_t*)staging, kSide, 0);
      __bang_add_scalar(zeros, zeros, float(kZeroOffset), kSide);
    }
    __bang_cycle_sub(step, step, zeros, kStep * kSide, kSide);
    __bang_cycle_mul(step, step, scales, kStep * kSide, kSide);
  }
  __bang_transpose(tiles[0], tiles[3], kDepth, kSide);
}

// Sets `sums` to the product of a panel and contiguous rows, which have the scales' dtype.
__mlu_func__ void multiply_panel(const Weights& weights, int64_t expert, int64_t panel,
                                 uint16_t* inputs, int rows) {
  clear_sums();
  for (int64_t channel = 0; channel < weights.channels; channel += kDepth) {
    const int depth = lesser(kDepth, weights.channels - channel);
    dequantize(weights, expert, panel, channel);
    load(tiles[2], kDepth, {inputs, weights.dtype, channel, weights.channels, rows, depth});
    add_block(rows);
  }
}

// Copies a row of halves into the order of its weights, which may be null.
__mlu_func__ void reorder(uint16_t* to, uint16_t* from, const int32_t* order, int64_t channels) {
  if (!order) return __memcpy(to, from, channels * sizeof(uint16_t), GDRAM2GDRAM);
  for (int64_t place = 0; place < channels; ++place) {
    const int32_t channel = order[place];
    to[place] = 0 <= channel && channel < channels ? from[channel] : 0;
  }
}

}  // namespace opyard::cambricon
