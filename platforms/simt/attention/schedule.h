// How attention is shared among blocks. Plain C++, so that it is tested without a GPU.
//
// A row is one head of one query token. The rows that read the same KV head of the same sequence
// are numbered token by token, and cut into tiles, so that they share each key that is loaded. If
// there are too few tiles to fill the device, each tile's keys are split among several blocks.
#pragma once

#include <algorithm>
#include <numeric>

#include "core/tensor.h"

namespace opyard {

// All that the host knows of a call. The lengths are in device memory.
struct AttentionSizes {
  int64_t tokens, sequences, kv_heads;
  int64_t group;      // query heads for each KV head
  int64_t most_keys;  // that a sequence can have

  constexpr int64_t rows() const { return tokens * kv_heads * group; }
};

constexpr int kSplitKeys = 64, kMostSplits = 128;

struct AttentionSchedule {
  int tile_rows;
  int spare_rows;  // the most that a sequence's last tile can leave empty
  int splits;
  int split_keys = kSplitKeys;  // a power of two; a split starts at a multiple of it
  int cluster_blocks = 1;       // this many neighbouring splits merge without a second kernel
};

constexpr int64_t most_splits(const AttentionSizes& sizes) {
  return std::clamp<int64_t>(ceil_div(sizes.most_keys, kSplitKeys), 1, kMostSplits);
}

// The fewest tiles that a call can have, counted over all its KV heads.
constexpr int64_t least_tiles(const AttentionSizes& sizes, int tile_rows) {
  return sizes.kv_heads * std::max({ceil_div(sizes.tokens * sizes.group, tile_rows),
                                    lesser(sizes.sequences, sizes.tokens), int64_t{1}});
}

// `resident_blocks` is how many the device runs at once.
constexpr AttentionSchedule attention_schedule(const AttentionSizes& sizes, int tile_rows,
                                               int resident_blocks) {
  const int64_t splits = resident_blocks / least_tiles(sizes, tile_rows);
  return {tile_rows, tile_rows - int(std::gcd(sizes.group, tile_rows)),
          int(std::clamp<int64_t>(splits, 1, most_splits(sizes)))};
}

// Room for the partial rows of any schedule whose tiles have up to `tile_rows`. Unlike the exact
// number, it never shrinks as a size grows.
constexpr int64_t most_partial_rows(const AttentionSizes& sizes, int tile_rows,
                                    int resident_blocks) {
  if (most_splits(sizes) == 1) return 0;
  return lesser(sizes.rows() * most_splits(sizes), int64_t{tile_rows} * resident_blocks);
}

}  // namespace opyard
