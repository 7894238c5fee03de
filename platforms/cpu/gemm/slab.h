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

// slab.cpp defines it for each format.
template <class Format>
HalfMultipliers multipliers_of(DType half);

}  // namespace opyard::OPYARD_TARGET
