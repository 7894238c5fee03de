// A slab is what the main loop takes at a time: a panel's columns, under the same headers.
#pragma once

#include <cstring>

#include "generated/decoders/cpu.h"
#include "platforms/cpu/gemm/multiplier.h"
#include "platforms/cpu/gemm/packing.h"

namespace opyard::OPYARD_TARGET {

constexpr int kMaxDepth = 128;  // input channels in a slab, so that it stays in L1 when decoded

// The most channels that a slab can have, if it is to lie under the same headers.
template <class Format>
constexpr int depth_for(int64_t group_size) {
  if (Format::kHasSubgroups) return kStepChannels<Format>;
  int depth = kMaxDepth;
  while (group_size % depth != 0) depth /= 2;
  return depth;
}

template <class Format>
struct Slab {
  Headers<Format> headers;
  const typename CpuRecord<Format>::Piece* pieces;
  int depth;
};

// sums[r] += rows[r][channel : channel + depth] times the slab. T is Float16 or BFloat16.
// A row's result does not depend on `count` or on its place among the rows.
template <class Format, class T>
void accumulate(const Slab<Format>&, const T* const* rows, int count, int64_t channel, Sums* sums);

// The PanelMultiplier for rows of T.
template <class Format, class T>
void multiply_panel(const Panels& weights, int64_t expert, int64_t panel, int64_t group_size,
                    const void* const* rows, int count, Sums* sums);

// The `multiply_panel` of a format. It may throw, so call it before any thread starts.
template <class T>
PanelMultiplier panel_multiplier(Format format) {
  PanelMultiplier found = nullptr;
  with_format(CpuFormats{}, format, [&](auto type) { found = multiply_panel<decltype(type), T>; });
  return found;
}

}  // namespace opyard::OPYARD_TARGET
