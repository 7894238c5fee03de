// The unit of work of the quantised GEMMs: a panel's 64 columns, over part of one group.
#pragma once

#include <cstring>

#include "ops/common/panels.h"

namespace opyard::OPYARD_TARGET {

// With a piece of one word, each vector lane follows one column, whatever the vector's width.
constexpr int kPieceBytes = 4;
using CpuPanels = Panels<kPieceBytes>;

struct CpuLayout {
  static constexpr int kPieceBytes = OPYARD_TARGET::kPieceBytes;
  static constexpr bool kPairsRows = false, kShuffles = false;

  static int place(int v, int) { return v; }
};

constexpr int kMaxDepth = 128;  // input channels in a slab, so that it stays in L1 when decoded
constexpr int kMaxRows = 96;    // tokens that share one pass over a panel

constexpr int depth_for(int64_t group_size) {
  return group_size % 128 == 0 ? 128 : group_size % 64 == 0 ? 64 : 32;
}

struct Slab {
  const CpuPanels::Record* record;
  const CpuPanels::Piece* pieces;
  int depth;
  int bit;
};

using Sums = float[kPanelWidth];

// sums[r] += rows[r][channel : channel + depth] times the slab. T is Float16 or BFloat16.
// A row's result does not depend on `count` or on its place among the rows.
template <class T>
void accumulate(const Slab&, const T* const* rows, int count, int64_t channel, Sums* sums);

// sums[r] = rows[r] times a whole panel.
template <class T>
void multiply_panel(const CpuPanels& weights, int64_t expert, int64_t panel, int64_t group_size,
                    int bit, const T* const* rows, int count, Sums* sums) {
  memset(sums, 0, count * sizeof(Sums));
  const int depth = depth_for(group_size);
  for (int64_t group = 0; group < weights.groups; ++group) {
    CpuPanels::Record& record = weights.record(expert, panel, group);
    for (int64_t k = 0; k < group_size; k += depth) {
      const Slab slab{&record, record.pieces() + k * bit / 32 * kPanelWidth, depth, bit};
      accumulate(slab, rows, count, group * group_size + k, sums);
    }
  }
}

// Copies a row with its channels in the order that the weights were packed in.
template <class T>
void reorder(const T* from, const uint32_t* channels, int64_t width, T* to) {
  for (int64_t k = 0; k < width; ++k) to[k] = channels[k] < width ? from[channels[k]] : T{};
}

}  // namespace opyard::OPYARD_TARGET
