// Attention's two products are sums of `rows @ operand`, where an operand is a few vectors wide, in
// float32, and stays in L1:
//
//   scores  += queries       @ operand[channel][key]    (the keys, transposed)
//   outputs += probabilities @ operand[key][channel]    (the values)
//
// Lanes never mix, so a row's sums do not depend on the other rows.
#pragma once

#include "platforms/cpu/attention/transposed_keys.h"

namespace opyard::OPYARD_TARGET::attention {

constexpr int kOperandVectors = 4, kOperandWidth = kOperandVectors * kLanes, kOperandDepth = 64;
constexpr int kRowsInRegisters = kLanes == 16 ? 6 : 3;

struct Rows {
  float* data;
  int64_t stride;

  float* operator[](int64_t row) const { return data + row * stride; }
  Rows from(int64_t row, int64_t column) const { return {(*this)[row] + column, stride}; }
};

class Operand {
 public:
  // Takes `depth` channels from `first` of kOperandWidth keys. `depth` is a multiple of 16.
  template <class T>
  void stage_keys(const T* const* keys, const T* const* next_keys, int first, int depth) {
    depth_ = depth;
    for (int v = 0; v < kOperandVectors; ++v) {
      visit_channels(
          keys + v * kLanes, next_keys + v * kLanes, first, first + depth,
          [&](int64_t channel, Floats vector) { vectors_[channel - first][v] = vector; });
    }
  }

  // Takes the channels from `first` of `count` values. Those past `width` are 0.
  template <class T>
  void stage_values(const T* const* values, const T* const* next_values, int count, int first,
                    int width) {
    depth_ = count;
    for (int key = 0; key < count; ++key) {
      prefetch_channels<kOperandWidth>(next_values[key] + first);
      const T* value = values[key];
      for (int v = 0; v < kOperandVectors; ++v) {
        const int channel = first + v * kLanes;
        vectors_[key][v] = channel < width ? load(value + channel) : Floats{};
      }
    }
  }

  // sums += left @ operand, for `count` rows.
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
    Floats tile[kRows][kOperandVectors];
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kOperandVectors; ++v) tile[r][v] = load(sums[r] + v * kLanes);
    }
    for (int k = 0; k < depth_; ++k) {
      Floats x[kRows];
      for (int r = 0; r < kRows; ++r) x[r] = splat(left[r][k]);
      for (int v = 0; v < kOperandVectors; ++v) {
        for (int r = 0; r < kRows; ++r) tile[r][v] = multiply_add(x[r], vectors_[k][v], tile[r][v]);
      }
    }
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kOperandVectors; ++v) store(sums[r] + v * kLanes, tile[r][v]);
    }
  }

  Floats vectors_[kOperandDepth][kOperandVectors];
  int depth_;
};

}  // namespace opyard::OPYARD_TARGET::attention
