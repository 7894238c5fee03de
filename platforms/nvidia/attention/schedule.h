// Chooses attention's kernel and its tiles. Plain C++, so that it is tested without a GPU.
//
// The thresholds are tuned for an H100. Check a change with `opyard bench attention --device cuda`.
#pragma once

#include "platforms/nvidia/gpu.h"
#include "platforms/simt/attention/schedule.h"

namespace opyard::nvidia {

enum class AttentionMethod {
  tiled,     // any heads, on any GPU from sm_80
  streamed,  // a few rows for each sequence
  wgmma,     // many rows
  spans,     // the same, with a softmax of its own for each span of the keys
  latent,    // MLA
};

struct AttentionShape {
  int64_t key_width, value_width;
  bool is_mla, is_paged, has_softcap;
  bool fits_tensor_map;  // TMA can read the caches
  bool has_near_tokens;  // the byte offsets within a chunk of keys fit in 32 bits
};

struct TensorCoreSchedule : AttentionSchedule {
  AttentionMethod method;
};

// The tiled kernel's four warps each hold 16 rows. In a tall tile they have different rows. In a
// short one they have the same rows, and share out the columns of the values.
constexpr int kAttentionWarps = 4, kShortTileRows = 16;
constexpr int kTallTileRows = kAttentionWarps * kShortTileRows;
// MLA's values are so wide that a warp's registers hold only half of their columns.
constexpr int kTallLatentTileRows = kTallTileRows / 2;

// A warp of the streamed kernel takes this many rows and keys at a time.
constexpr int kStreamedRows = 8, kChunkKeys = 16;
constexpr int kMostClusterBlocks = 8;
constexpr int kWarpgroupRows = 64, kWgmmaKeys = 128;  // the keys of a step, or of a span
constexpr int kLatentRows = 64, kLatentKeys = 64;
constexpr int kLatentWidth = 512, kLatentKeyWidth = 576;

// The heads that the streamed and wgmma kernels are compiled for.
constexpr bool is_tuned_width(int64_t width) { return width == 64 || width == 128; }

// With narrow heads the softmax outweighs the products, and a third warpgroup helps to hide it.
constexpr int wgmma_warpgroups(int64_t width) { return width == 64 ? 3 : 2; }
constexpr int wgmma_rows(int64_t width) { return wgmma_warpgroups(width) * kWarpgroupRows; }

// Shared memory has room for two blocks of any shape on an H100's multiprocessor.
constexpr int resident_tiled_blocks(const Gpu& gpu) { return 2 * gpu.multiprocessors; }

constexpr bool mean_rows_exceed(const AttentionSizes& sizes, int rows) {
  return sizes.tokens * sizes.group > sizes.sequences * rows;
}

constexpr TensorCoreSchedule tiled_schedule(const AttentionSizes& sizes, bool is_mla,
                                            bool batch_invariant, const Gpu& gpu) {
  const int tall_rows = is_mla ? kTallLatentTileRows : kTallTileRows;
  bool is_tall = mean_rows_exceed(sizes, tall_rows / 2);
  if (batch_invariant && is_mla) is_tall = true;  // its two tiles take steps of different sizes
  AttentionSchedule schedule =
      attention_schedule(sizes, is_tall ? tall_rows : kShortTileRows, resident_tiled_blocks(gpu));
  if (batch_invariant) schedule.splits = 1;
  return {schedule, AttentionMethod::tiled};
}

// One block on each multiprocessor keeps enough loads in flight, and more were slower. If a tile's
// splits form one cluster, no second kernel has to merge them. That saves more time than further
// blocks would, unless the context is long.
constexpr TensorCoreSchedule streamed_schedule(const AttentionSizes& sizes, const Gpu& gpu) {
  constexpr int kMostKeysForOneCluster = 4096, kBlocksOfSeveralClusters = 2;
  // A larger cluster would have to wait for room while the previous kernel finishes.
  constexpr int kMostBlocksForShortContext = 6;
  const bool is_short = sizes.most_keys <= kMostKeysForOneCluster;
  const int most_blocks = is_short ? kMostBlocksForShortContext : kMostClusterBlocks;
  AttentionSchedule schedule = attention_schedule(sizes, kStreamedRows, gpu.multiprocessors);
  if (schedule.splits <= kMostClusterBlocks || is_short) {
    schedule.splits = schedule.cluster_blocks = lesser(schedule.splits, most_blocks);
  } else {
    schedule.cluster_blocks = kBlocksOfSeveralClusters;
    schedule.splits -= schedule.splits % kBlocksOfSeveralClusters;
  }
  schedule.split_keys = kChunkKeys;
  return {schedule, AttentionMethod::streamed};
}

constexpr TensorCoreSchedule wgmma_schedule(const AttentionSizes& sizes, int64_t width,
                                            const Gpu& gpu) {
  AttentionSchedule schedule = attention_schedule(sizes, wgmma_rows(width), gpu.multiprocessors);
  schedule.split_keys = kWgmmaKeys;
  return {schedule, AttentionMethod::wgmma};
}

// A row's spans are joined in the same order, whether one block takes them all or each has a block
// of its own. The latter needs a partial row for each span, and the workspace holds this many.
constexpr int64_t kMostSpanRows = 1 << 17;

constexpr int64_t span_rows(const AttentionSizes& sizes) {
  return sizes.rows() * ceil_div(sizes.most_keys, kWgmmaKeys);
}

constexpr TensorCoreSchedule spans_schedule(const AttentionSizes& sizes, int64_t width,
                                            const Gpu& gpu) {
  AttentionSchedule schedule = wgmma_schedule(sizes, width, gpu);
  const bool is_split = schedule.splits > 1 && span_rows(sizes) <= kMostSpanRows;
  schedule.splits = is_split ? ceil_div(sizes.most_keys, kWgmmaKeys) : 1;
  return {schedule, AttentionMethod::spans};
}

constexpr TensorCoreSchedule latent_schedule(const AttentionSizes& sizes, bool batch_invariant,
                                             const Gpu& gpu) {
  AttentionSchedule schedule = attention_schedule(sizes, kLatentRows, gpu.multiprocessors);
  schedule.split_keys = kLatentKeys;
  if (batch_invariant) schedule.splits = 1;
  return {schedule, AttentionMethod::latent};
}

// With `batch_invariant`, the method depends on the shape alone.
constexpr TensorCoreSchedule tensor_core_schedule(const AttentionSizes& sizes,
                                                  const AttentionShape& shape, bool batch_invariant,
                                                  const Gpu& gpu) {
  const bool has_wgmma = gpu.is_hopper && shape.fits_tensor_map && !shape.has_softcap;
  if (shape.is_mla) {
    if (has_wgmma && shape.key_width == kLatentKeyWidth && shape.value_width == kLatentWidth) {
      return latent_schedule(sizes, batch_invariant, gpu);
    }
  } else if (shape.key_width == shape.value_width && is_tuned_width(shape.key_width)) {
    const bool has_few_rows = !mean_rows_exceed(sizes, 2 * kStreamedRows);
    if (gpu.is_hopper && shape.is_paged && shape.has_near_tokens && has_few_rows &&
        !batch_invariant && !shape.has_softcap) {
      return streamed_schedule(sizes, gpu);
    }
    if (has_wgmma && batch_invariant) return spans_schedule(sizes, shape.key_width, gpu);
    if (has_wgmma) return wgmma_schedule(sizes, shape.key_width, gpu);
  }
  return tiled_schedule(sizes, shape.is_mla, batch_invariant, gpu);
}

// Room for the partial rows of any of these schedules.
constexpr int64_t partial_rows_room(const AttentionSizes& sizes, bool has_spans, const Gpu& gpu) {
  if (has_spans) return lesser(span_rows(sizes), kMostSpanRows);
  constexpr int kMostRows = wgmma_rows(64);  // that a multiprocessor works on at once
  static_assert(kMostRows >= 2 * kTallTileRows);
  return most_partial_rows(sizes, kMostRows, gpu.multiprocessors);
}

}  // namespace opyard::nvidia
