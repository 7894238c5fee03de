// Chooses how a GEMM with unquantised weights runs. Plain C++, so that it is tested without a GPU.
#pragma once

#include <algorithm>

#include "core/tensor.h"
#include "platforms/nvidia/gpu.h"

namespace opyard::nvidia {

struct DenseSizes {
  int64_t rows, heads, N, K;
};

// A block's share of the output, and the channels that it takes at a step.
struct DenseTile {
  int rows, columns, step;
  int stages = 4;  // of its ring in shared memory

  constexpr int64_t count(const DenseSizes& sizes) const {
    return sizes.heads * ceil_div(sizes.rows, rows) * ceil_div(sizes.N, columns);
  }
};

// The streamed kernel's tile. Its warps share out the channels, so it needs no parts.
constexpr DenseTile kStreamedDenseTile{8, 16, 64};
// Long steps read the weights in long runs.
constexpr DenseTile kDenseTileOf16{16, 64, 128};
constexpr DenseTile kDenseTileOf32{32, 64, 128, /*stages=*/3};
constexpr DenseTile kDenseTileOf64{64, 64, 128, /*stages=*/3};
constexpr DenseTile kDenseTileOf128{128, 128, 32};

// Where too few tiles would leave the GPU idle, the channels are cut into parts (split-K). A part's
// width is a multiple of this.
constexpr int kDensePartChannels = 256;

struct DenseGemmSchedule {
  DenseTile tile;
  int parts;
  int64_t part_channels;
};

constexpr int resident_dense_blocks(const Gpu& gpu) { return 2 * gpu.multiprocessors; }

constexpr int64_t most_dense_parts(const DenseSizes& sizes) {
  return std::max<int64_t>(sizes.K / kDensePartChannels, 1);
}

// Without parts, all the tiles but the streamed one add up the channels in the same order.
constexpr DenseGemmSchedule dense_gemm_schedule(const DenseSizes& sizes, bool batch_invariant,
                                                const Gpu& gpu) {
  if (sizes.rows <= kStreamedDenseTile.rows && !batch_invariant) {
    return {kStreamedDenseTile, 1, sizes.K};
  }
  if (sizes.rows > kDenseTileOf64.rows && kDenseTileOf128.count(sizes) >= gpu.multiprocessors) {
    return {kDenseTileOf128, 1, sizes.K};
  }
  DenseTile tile = kDenseTileOf64;
  if (sizes.rows <= kDenseTileOf32.rows) tile = kDenseTileOf32;
  if (sizes.rows <= kDenseTileOf16.rows) tile = kDenseTileOf16;
  const int64_t spare = resident_dense_blocks(gpu) / std::max<int64_t>(tile.count(sizes), 1);
  const int64_t wanted = lesser(spare, most_dense_parts(sizes));
  if (wanted <= 1 || batch_invariant) return {tile, 1, sizes.K};
  const int64_t channels = ceil_div(sizes.K, wanted * kDensePartChannels) * kDensePartChannels;
  return {tile, int(ceil_div(sizes.K, channels)), channels};
}

// Room for the parts' sums. Unlike their exact number, it never shrinks as a size grows.
constexpr int64_t most_partial_sums(const DenseSizes& sizes, const Gpu& gpu) {
  if (most_dense_parts(sizes) == 1) return 0;
  return lesser(sizes.rows * sizes.heads * sizes.N * most_dense_parts(sizes),
                resident_dense_blocks(gpu) * kDenseTileOf64.rows * kDenseTileOf64.columns);
}

}  // namespace opyard::nvidia
