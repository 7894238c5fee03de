// A task's part of a GEMM: up to kSide rows and kSide outputs, taken kDepth channels at a time.
#pragma once

#include "platforms/cambricon/products.h"

namespace opyard::cambricon {

constexpr int kSide = 64, kDepth = kTile / kSide;

// [row, output]. A gated activation reads half a row past the last.
static __nram__ float sums[(kSide + 1) * kSide] __attribute__((aligned(128)));

__mlu_func__ void clear_sums() { __bang_write_value(sums, (kSide + 1) * kSide, 0.f); }

// Takes weights [kSide, kDepth] in tiles[0], and inputs [rows, kDepth] in tiles[2].
__mlu_func__ void add_block(int rows) {
  for (int row = 0; row < rows; ++row) {
    add_products(sums + row * kSide, tiles[2] + row * kDepth, kSide, kDepth);
  }
}

// Adds kSide biases to every row.
__mlu_func__ void add_biases(float* biases) {
  __bang_cycle_add(sums, sums, biases, kSide * kSide, kSide);
}

}  // namespace opyard::cambricon
