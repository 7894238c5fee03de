// A slab is what the main loop takes at a time: a panel's columns, over part or all of one group.
#pragma once

#include <cstring>

#include "platforms/cpu/gemm/packing.h"

namespace opyard::OPYARD_TARGET {

constexpr int kMaxDepth = 128;  // input channels in a slab, so that it stays in L1 when decoded
constexpr int kMaxRows = 96;    // tokens that are multiplied in one pass over a panel

// The most channels that a slab can have, if a group is to hold whole slabs.
constexpr int depth_for(int64_t group_size) {
  int depth = kMaxDepth;
  while (group_size % depth != 0) depth /= 2;
  return depth;
}

template <class Format>
struct Slab {
  const typename Format::Header* header;
  const typename CpuRecord<Format>::Piece* pieces;
  int depth;
};

using Sums = float[kPanelWidth];

// sums[r] += rows[r][channel : channel + depth] times the slab. T is Float16 or BFloat16.
// A row's result does not depend on `count` or on its place among the rows.
template <class Format, class T>
void accumulate(const Slab<Format>&, const T* const* rows, int count, int64_t channel, Sums* sums);

// sums[r] = rows[r] times a whole panel.
template <class Format, class T>
void multiply_panel(const Panels& weights, int64_t expert, int64_t panel, int64_t group_size,
                    const T* const* rows, int count, Sums* sums) {
  using Record = CpuRecord<Format>;
  memset(sums, 0, count * sizeof(Sums));
  const int depth = depth_for(group_size);
  for (int64_t group = 0; group < weights.groups; ++group) {
    Record& record = weights.record<Record>(expert, panel, group);
    for (int64_t k = 0; k < group_size; k += depth) {
      const Slab<Format> slab{&record.header, record.pieces(k / Record::kPieceChannels), depth};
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
