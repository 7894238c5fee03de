// Chooses the shape of attention's tiles. Plain C++, so that it is tested without a GPU.
#pragma once

#include "platforms/nvidia/gpu.h"
#include "platforms/simt/attention/schedule.h"

namespace opyard::nvidia {

// A block's four warps each hold 16 rows. In a tall tile they have different rows. In a short one
// they have the same, and share out the columns of the values.
constexpr int kAttentionWarps = 4, kShortTileRows = 16;
constexpr int kTallTileRows = kAttentionWarps * kShortTileRows;

// MLA's values are so wide that a warp's registers hold only half of their columns.
constexpr int kTallLatentTileRows = kTallTileRows / 2;

// Shared memory has room for two blocks of any shape on an H100's multiprocessor.
constexpr int resident_attention_blocks(const Gpu& gpu) { return 2 * gpu.multiprocessors; }

constexpr AttentionSchedule tensor_core_schedule(const AttentionSizes& sizes, bool is_mla,
                                                 const Gpu& gpu) {
  const int tall_rows = is_mla ? kTallLatentTileRows : kTallTileRows;
  // A tall tile pays if the mean sequence fills more than half of it.
  const bool tall = sizes.tokens * sizes.group > sizes.sequences * (tall_rows / 2);
  return attention_schedule(sizes, tall ? tall_rows : kShortTileRows,
                            resident_attention_blocks(gpu));
}

}  // namespace opyard::nvidia
