// Attention's two products are sums of `rows @ strip`, where a strip is a few vectors wide, in
// float32, and stays in L1:
//
//   scores  += queries       @ strip[channel][key]    (the keys, transposed)
//   outputs += probabilities @ strip[key][channel]    (the values)
//
// Lanes never mix, so a row's sums do not depend on the other rows.
#pragma once

#include "platforms/cpu/lanes.h"

namespace opyard::OPYARD_TARGET::attention {

constexpr int kStripVectors = 4, kStripWidth = kStripVectors * kLanes, kStripDepth = 64;
constexpr int kRowsInRegisters = kLanes == 16 ? 6 : 3;

struct Rows {
  float* data;
  int64_t stride;

  float* operator[](int64_t row) const { return data + row * stride; }
  Rows from(int64_t row, int64_t column) const { return {(*this)[row] + column, stride}; }
};

class Strip {
 public:
  // Takes `depth` channels from `first` of kStripWidth keys. `depth` is a multiple of 16.
  void stage_keys(const Float16* const* keys, int first, int depth) {
    depth_ = depth;
    for (int v = 0; v < kStripVectors; ++v, keys += kLanes) {
      for (int channel = 0; channel < depth; channel += kLanes) {
        Floats square[kLanes];
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) square[i] = load(keys[i] + first + channel);
        transpose(square);
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) vectors_[channel + i][v] = square[i];
      }
    }
  }

  // A bfloat16 is the upper half of a float32, so two channels can share a lane until they have
  // been transposed, which halves the shuffles.
  void stage_keys(const BFloat16* const* keys, int first, int depth) {
    depth_ = depth;
    for (int v = 0; v < kStripVectors; ++v, keys += kLanes) {
      for (int channel = 0; channel < depth; channel += 2 * kLanes) {
        const bool half_vector = kLanes == 16 && depth - channel == 16;
        Floats square[kLanes] = {};
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) {
          const BFloat16* from = keys[i] + first + channel;
          if (half_vector) {
            memcpy(&square[i], from, sizeof(Floats) / 2);
          } else {
            square[i] = read<Floats>(from);
          }
        }
        transpose(square);
#pragma GCC unroll 16
        for (int i = 0; i < kLanes; ++i) {
          vectors_[channel + 2 * i][v] = Floats(Words(square[i]) << 16);
          vectors_[channel + 2 * i + 1][v] = Floats(Words(square[i]) & 0xFFFF0000);
        }
      }
    }
  }

  // Takes the channels from `first` of `count` values. Those past `width` are 0.
  template <class T>
  void stage_values(const T* const* values, int count, int first, int width) {
    depth_ = count;
    for (int key = 0; key < count; ++key) {
      const T* value = values[key];
      for (int v = 0; v < kStripVectors; ++v) {
        const int channel = first + v * kLanes;
        vectors_[key][v] = channel < width ? load(value + channel) : Floats{};
      }
    }
  }

  // sums += left @ strip, for `count` rows.
  template <int kRows = kRowsInRegisters>
  void multiply(Rows left, int count, Rows sums) const {
    int row = 0;
    for (; row + kRows <= count; row += kRows) {
      multiply_in_registers<kRows>(left.from(row, 0), sums.from(row, 0));
    }
    if constexpr (kRows > 1) {
      if (row < count) multiply<kRows - 1>(left.from(row, 0), count - row, sums.from(row, 0));
    }
  }

 private:
  template <int kRows>
  __attribute__((noinline)) void multiply_in_registers(Rows left, Rows sums) const {
    Floats tile[kRows][kStripVectors];
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kStripVectors; ++v) tile[r][v] = load(sums[r] + v * kLanes);
    }
    for (int k = 0; k < depth_; ++k) {
      Floats x[kRows];
      for (int r = 0; r < kRows; ++r) x[r] = splat(left[r][k]);
      for (int v = 0; v < kStripVectors; ++v) {
        for (int r = 0; r < kRows; ++r) tile[r][v] = multiply_add(x[r], vectors_[k][v], tile[r][v]);
      }
    }
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kStripVectors; ++v) store(sums[r] + v * kLanes, tile[r][v]);
    }
  }

  Floats vectors_[kStripDepth][kStripVectors];
  int depth_;
};

}  // namespace opyard::OPYARD_TARGET::attention
