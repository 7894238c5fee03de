#pragma once

#include "platforms/cpu/attention/tile.h"

namespace opyard::OPYARD_TARGET::attention {

// Asks for the next block's keys or values, since the processor cannot foresee a page table. Memory
// that is fetched in a burst stalls the core, so a loop asks for about as much as it has just read.
template <class T>
class Lookahead {
 public:
  Lookahead(const T* const* rows, int width)
      : row_(rows), last_(rows + kBlockKeys - 1), width_(width) {}

  template <int kElements>
  __attribute__((always_inline)) void fetch() {
#pragma GCC unroll 16
    for (int fetched = 0; fetched < kElements; fetched += kLineElements) {
      __builtin_prefetch(*row_ + channel_);
      channel_ += kLineElements;
      if (channel_ < width_) continue;
      channel_ = 0;
      if (row_ < last_) ++row_;
    }
  }

 private:
  static constexpr int kLineElements = 64 / sizeof(T);

  const T* const* row_;
  const T* const* last_;
  int width_, channel_ = 0;
};

}  // namespace opyard::OPYARD_TARGET::attention
