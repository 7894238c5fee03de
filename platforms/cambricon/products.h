// Matrix products on the vector unit. Public code does not show how the matrix unit wants its
// weights laid out.
#pragma once

#include "platforms/cambricon/tile.h"

namespace opyard::cambricon {

constexpr int kMostOutputs = 256;
static __nram__ float dots[kMostOutputs] __attribute__((aligned(128)));

// Adds the product of the matrix [outputs, depth] in tiles[0] and a vector to `sums`. The sums'
// padding becomes undefined, and tiles[1] is overwritten.
__mlu_func__ void add_products(float* sums, float* vector, int outputs, int depth) {
  __bang_cycle_mul(tiles[1], tiles[0], vector, outputs * depth, depth);
  // An image of one channel, in which each window is a row.
  __bang_sumpool(dots, tiles[1], 1, outputs, depth, 1, depth, 1, 1);
  __bang_add(sums, sums, dots, padded(outputs));
}

}  // namespace opyard::cambricon
