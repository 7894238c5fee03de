// A block's share of attention: one split of the keys of one tile, as schedule.h describes them.
// This code adds to every call's latency, so it keeps to 32 bits and to few divisions.
#pragma once

#include "core/error.h"
#include "platforms/simt/attention/problem.h"

namespace opyard::OPYARD_TARGET {

// The keys from `first` up to `end`, by their positions in a sequence. Neither is negative.
struct KeyRange {
  int32_t first, end;

  __device__ bool holds(int64_t key) const { return first <= key && key < end; }
};

struct QueryRow {
  uint32_t token, head;
};

// A schedule, with what follows from it for one call.
struct TaskGrid : AttentionSchedule {
  int parts;  // partial results of each row; if there are several, a second kernel merges them
  int split_shift;
  int32_t tokens, sequences, most_keys;
  uint32_t tiles, tasks;
  Divisor by_tile_rows, by_splits, by_cluster_blocks, by_kv_heads;

  TaskGrid(const AttentionSizes& sizes, const AttentionSchedule& schedule)
      : AttentionSchedule(schedule),
        parts(splits / cluster_blocks),
        split_shift(__builtin_ctz(split_keys)),
        tokens(sizes.tokens),
        sequences(sizes.sequences),
        most_keys(lesser(sizes.most_keys, INT32_MAX)),
        by_tile_rows(tile_rows),
        by_splits(splits),
        by_cluster_blocks(cluster_blocks),
        by_kv_heads(sizes.kv_heads) {
    // The tokens before the first sequence and those after the last also need results, so they
    // count as sequences -1 and `sequences`, which have no keys.
    const int64_t runs = sizes.sequences + 2;
    const int64_t room = sizes.tokens * sizes.group + runs * spare_rows;
    if (std::max({runs, room, room / tile_rows * splits * sizes.kv_heads}) >= INT32_MAX) {
      fail(OPYARD_UNSUPPORTED_ERROR, "cu_seqlens_q: there are too many sequences for one call");
    }
    tiles = room / tile_rows;
    tasks = tiles * splits * sizes.kv_heads;
  }

  // The first tile of a sequence that follows `runs` sequences with `rows` rows in all. Each of
  // them is allowed its spare rows, so no sum over their lengths is needed. Some tiles stay empty.
  __device__ uint32_t first_tile(uint32_t rows, uint32_t runs) const {
    return by_tile_rows.quotient(rows + runs * spare_rows);
  }
};

class AttentionTask {
 public:
  __device__ AttentionTask(const Attention& a, const TaskGrid& grid, uint32_t number)
      : a_(a), grid_(grid) {
    const uint32_t tile_and_head = grid.by_splits.quotient(number);
    split = grid.by_splits.remainder(number);
    part = grid.by_cluster_blocks.quotient(split);
    kv_head = grid.by_kv_heads.remainder(tile_and_head);
    // Later queries see more keys, so they start first.
    tile_ = grid.tiles - 1 - grid.by_kv_heads.quotient(tile_and_head);
    find_work();
  }

  __device__ void find_work() {
    find_rows();
    length_ = paged_length();
    if (rows > 0) find_keys();
  }

  // Whether the offsets and length that a paged task read before begin_kernel still hold. It may
  // answer false when they do. It uses & so that the loads do not wait for each other.
  __device__ bool is_up_to_date() const {
    if (!is_sequence()) return false;
    const int32_t first = a_.cu_seqlens_q[sequence_], end = a_.cu_seqlens_q[sequence_ + 1];
    const int32_t length = a_.seq_lens[sequence_];
    return (first == first_token_) & (end == end_token_) & (length == length_);
  }

  __device__ bool has_work() const { return rows > 0 && part < used_parts; }

  __device__ QueryRow row(int r) const {
    const uint32_t number = first_row_ + r;
    return {first_token_ + a_.by_group.quotient(number),
            kv_head * group() + a_.by_group.remainder(number)};
  }

  // The keys that a row, or any row of the sequence, sees in all the splits together.
  __device__ KeyRange visible_to(int r) const { return visible_to_token(row(r).token); }
  __device__ KeyRange visible_to_sequence() const {
    return {visible_to_token(first_token_).first, stored_keys()};
  }

  // The score that a row's softmax starts with. -inf stands for none.
  __device__ float sink_of(int r) const {
    if (!a_.sinks || split != 0 || !is_sequence()) return -INFINITY;
    return float_at(a_.sinks, a_.sinks_dtype, row(r).head);
  }

  // A key past this task's has no slot, nor has one whose page is out of range.
  __device__ Slot slot_of(uint32_t key) const { return slot_in(page_of(key), key); }

  // The same in two steps. The first only loads, so a kernel can take it early.
  __device__ int32_t page_of(uint32_t key) const {
    if (key >= uint32_t(keys.end)) return -1;
    if (!a_.paged) return 0;
    return pages()[a_.by_page_size.quotient(key)];
  }
  __device__ Slot slot_in(int32_t page, uint32_t key) const {
    if (page < 0 || page >= a_.keys.pages) return {0, 0, false};
    if (!a_.paged) return {0, first_key_row_ + key, true};
    return {page, a_.by_page_size.remainder(key), true};
  }

  __device__ const int32_t* pages() const {
    return a_.block_table + sequence_ * a_.block_table_stride;
  }

  int kv_head, split, part;
  int rows;
  int used_parts = 0;  // a short context leaves the others idle
  KeyRange keys{};     // those of this split that at least one row sees

 private:
  template <class T>
  __device__ static T least(T a, T b) {
    return a < b ? a : b;
  }
  __device__ static int32_t within(int32_t value, int32_t lowest, int32_t highest) {
    return value < lowest ? lowest : least(value, highest);
  }

  __device__ uint32_t group() const { return a_.sizes.group; }
  __device__ bool is_sequence() const { return sequence_ >= 0 && sequence_ < grid_.sequences; }

  __device__ int32_t first_token_of(int32_t sequence) const {
    if (sequence < 0) return 0;
    if (sequence > grid_.sequences) return grid_.tokens;
    return within(a_.cu_seqlens_q[sequence], 0, grid_.tokens);
  }

  __device__ int32_t paged_length() const {
    return is_sequence() && a_.paged ? within(a_.seq_lens[sequence_], 0, INT32_MAX) : 0;
  }
  __device__ int32_t stored_keys() const { return least(length_, grid_.most_keys); }

  __device__ KeyRange visible_to_token(int32_t token) const {
    const int32_t keys_so_far = length_ - (end_token_ - 1 - token);  // including the token's own
    return {a_.window && keys_so_far > a_.window ? keys_so_far - a_.window : 0,
            a_.causal ? within(keys_so_far, 0, stored_keys()) : stored_keys()};
  }

  __device__ void find_rows() {
    // The last sequence whose tiles start at or before this one.
    sequence_ = -1;
    first_token_ = 0;
    end_token_ = grid_.tokens;
    uint32_t first_tile = 0;
    for (int32_t after = grid_.sequences + 1; after - sequence_ > 1;) {
      const int32_t middle = sequence_ + (after - sequence_) / 2, token = first_token_of(middle);
      const uint32_t tile = grid_.first_tile(token * group(), middle + 1);
      if (tile <= tile_) {
        sequence_ = middle;
        first_token_ = token;
        first_tile = tile;
      } else {
        after = middle;
        end_token_ = token;
      }
    }
    first_row_ = (tile_ - first_tile) * grid_.tile_rows;
    const int32_t all_rows = (end_token_ - first_token_) * group();
    rows = first_row_ < all_rows ? least(all_rows - first_row_, grid_.tile_rows) : 0;
  }

  __device__ void find_keys() {
    if (is_sequence() && !a_.paged) {
      first_key_row_ = within(a_.cu_seqlens_k[sequence_], 0, grid_.most_keys);
      const int32_t end = within(a_.cu_seqlens_k[sequence_ + 1], first_key_row_, grid_.most_keys);
      length_ = end - first_key_row_;
    }
    keys = {visible_to(0).first, visible_to(rows - 1).end};
    used_parts = 1;
    if (grid_.splits == 1) return;
    // The keys are shared out in runs of `split_keys`, and `share` is the runs of each split.
    const int shift = grid_.split_shift;
    const uint32_t first_run = keys.first >> shift;
    const uint32_t later_runs = keys.first < keys.end ? ((keys.end - 1) >> shift) - first_run : 0;
    const uint32_t share = grid_.by_splits.quotient(later_runs) + 1;
    if (grid_.parts > 1) used_parts = later_runs / (share * grid_.cluster_blocks) + 1;
    const uint32_t start = (first_run + split * share) << shift, end = keys.end;
    if (split > 0) keys.first = start;
    keys.end = least(start + (share << shift), end);
    if (start >= end) keys = {};
  }

  const Attention& a_;
  const TaskGrid& grid_;
  uint32_t tile_;
  int32_t sequence_, first_token_, end_token_;
  int32_t first_row_;  // the tile's first row, counted within its sequence
  int32_t length_, first_key_row_ = 0;
};

}  // namespace opyard::OPYARD_TARGET
