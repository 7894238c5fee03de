// One matrix product of a quantised layer: the form that its input must have, and its main loop.
#pragma once

#include <algorithm>

#include "platforms/cpu/gemm/rounding.h"
#include "platforms/cpu/gemm/slab.h"

namespace opyard::OPYARD_TARGET {

// The bytes of a row as the main loop takes it, or 0 if it reads the row where it lies.
inline int64_t prepared_row_bytes(int64_t channels, const Tensor& order, bool rounds) {
  if (rounds) return ceil_div(channels, Int8Block::kChannels) * sizeof(Int8Block);
  return order.present ? channels * sizeof(uint16_t) : 0;
}

template <class T>
class Projection {
 public:
  // It may throw, so make it before any thread starts. `rounds` asks for int8 activations.
  Projection(const Tensor& packed, const Layout& layout, const Tensor& order, bool rounds,
             DType dtype)
      : weights_(packed),
        order_(order),
        group_size_(layout.group_size),
        channels_(weights_.groups * layout.group_size),
        row_bytes_(prepared_row_bytes(channels_, order, rounds)),
        rounds_(rounds),
        int8_(rounds ? int8_multipliers(layout.format, dtype) : Int8Multipliers{}),
        multiplier_(rounds ? int8_.panel : half_multipliers(layout.format, dtype).panel) {}

  int64_t row_bytes() const { return row_bytes_; }

  // Writes `row_bytes()`, which must not be 0.
  void prepare(const T* row, int64_t expert, uint8_t* to) const {
    if (!rounds_) return reorder(row, expert, 0, channels_, reinterpret_cast<T*>(to));
    auto* block = reinterpret_cast<Int8Block*>(to);
    for (int64_t first = 0; first < channels_; first += Int8Block::kChannels, ++block) {
      const int count = lesser(Int8Block::kChannels, channels_ - first);
      if (count == Int8Block::kChannels && !order_.present) {
        round_block(row + first, int8_.row_form, *block);
        continue;
      }
      T gathered[Int8Block::kChannels] = {};
      reorder(row, expert, first, count, gathered);
      round_block(gathered, int8_.row_form, *block);
    }
  }

  // Prepares one Int8Block of a row. It is only for int8 activations, and weights with no order.
  void prepare_block(const T* channels, int64_t number, uint8_t* to) const {
    round_block(channels, int8_.row_form, reinterpret_cast<Int8Block*>(to)[number]);
  }

  void multiply(int64_t expert, int64_t panel, const void* const* rows, int count,
                Sums* sums) const {
    multiplier_(weights_, expert, panel, group_size_, rows, count, sums);
  }

  // For one expert, and only with int8 activations.
  void multiply_quarter(int64_t panel, int column, const void* row, Sums* sums) const {
    int8_.quarter(weights_, panel, column, group_size_, row, sums);
  }

 private:
  // Copies `count` channels from `first` on, in the order that the weights were packed in.
  void reorder(const T* row, int64_t expert, int64_t first, int64_t count, T* to) const {
    if (!order_.present) {
      std::copy_n(row + first, count, to);
      return;
    }
    const uint32_t* order = order_.row<uint32_t>(expert) + first;
    for (int64_t k = 0; k < count; ++k) to[k] = order[k] < channels_ ? row[order[k]] : T{};
  }

  const Panels weights_;
  const Tensor& order_;
  const int64_t group_size_, channels_, row_bytes_;
  const bool rounds_;
  const Int8Multipliers int8_;
  const PanelMultiplier multiplier_;
};

}  // namespace opyard::OPYARD_TARGET
