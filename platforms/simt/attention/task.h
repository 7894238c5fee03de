// A block's share of attention: one split of the keys of one tile, as schedule.h describes them.
#pragma once

#include "platforms/simt/attention/problem.h"

namespace opyard::OPYARD_TARGET {

// The keys from `first` up to `end`, by their positions in a sequence.
struct KeyRange {
  int64_t first, end;

  __device__ bool holds(int64_t key) const { return first <= key && key < end; }
};

struct QueryRow {
  int64_t token, head;
};

class AttentionTask {
 public:
  OPYARD_HOST_DEVICE static int64_t count(const Attention& a, const AttentionSchedule& schedule) {
    return tiles(a, schedule) * schedule.splits * a.sizes.kv_heads;
  }

  __device__ AttentionTask(const Attention& a, const AttentionSchedule& schedule, int64_t number)
      : a_(a) {
    kv_head = number % a.sizes.kv_heads;
    split = number / a.sizes.kv_heads % schedule.splits;
    // Later queries see more keys, so they start first.
    find_rows(schedule, tiles(a, schedule) - 1 - number / a.sizes.kv_heads / schedule.splits);
    if (rows > 0) find_keys(schedule);
  }

  __device__ bool has_work() const { return rows > 0 && split < used_splits; }

  __device__ QueryRow row(int r) const {
    const uint32_t number = first_row_ + r, group = a_.sizes.group;
    return {first_token_ + number / group, int64_t{kv_head} * group + number % group};
  }

  // In all the splits together.
  __device__ KeyRange visible_to(int r) const {
    const int64_t position = position_of_token_0_ + row(r).token;
    return {a_.window ? greater(0, position - a_.window + 1) : 0,
            a_.causal ? lesser(stored_keys_, position + 1) : stored_keys_};
  }

  // The score that a row's softmax starts with. -inf stands for none.
  __device__ float sink_of(int r) const {
    if (!a_.sinks || split != 0 || !is_sequence()) return -INFINITY;
    return float_at(a_.sinks, a_.sinks_dtype, row(r).head);
  }

  // A key past this task's has no slot, nor has one whose page is out of range.
  __device__ Slot slot_of(int64_t key) const {
    if (key >= keys.end) return {0, 0, false};
    if (!a_.paged) return {0, first_key_row_ + key, true};
    const uint32_t page_size = a_.keys.page_size;
    const int32_t page =
        a_.block_table[sequence_ * a_.block_table_stride + uint32_t(key) / page_size];
    if (page < 0 || page >= a_.keys.pages) return {0, 0, false};
    return {page, uint32_t(key) % page_size, true};
  }

  int kv_head, split;
  int rows;
  int used_splits = 0;  // a short context leaves the others idle
  KeyRange keys{};      // of this split, which some row sees

 private:
  // The tokens before the first sequence and those after the last also need results, so they count
  // as sequences -1 and `sequences`, which have no keys.
  OPYARD_HOST_DEVICE static int64_t tiles(const Attention& a, const AttentionSchedule& schedule) {
    return schedule.first_tile(a.sizes.tokens * a.sizes.group, a.sizes.sequences + 2);
  }
  __device__ bool is_sequence() const { return sequence_ >= 0 && sequence_ < a_.sizes.sequences; }

  __device__ int64_t first_token_of(int64_t sequence) const {
    if (sequence < 0) return 0;
    if (sequence > a_.sizes.sequences) return a_.sizes.tokens;
    return clamped(a_.cu_seqlens_q[sequence], 0, a_.sizes.tokens);
  }

  __device__ void find_rows(const AttentionSchedule& schedule, int64_t tile) {
    const auto first_tile_of = [&](int64_t sequence) {
      return schedule.first_tile(first_token_of(sequence) * a_.sizes.group, sequence + 1);
    };
    // The last sequence whose tiles start at or before this one.
    sequence_ = -1;
    for (int64_t after = a_.sizes.sequences + 1; after - sequence_ > 1;) {
      const int64_t middle = (sequence_ + after) / 2;
      if (first_tile_of(middle) <= tile) {
        sequence_ = middle;
      } else {
        after = middle;
      }
    }
    first_token_ = first_token_of(sequence_);
    end_token_ = first_token_of(sequence_ + 1);
    first_row_ = (tile - first_tile_of(sequence_)) * schedule.tile_rows;
    const int64_t rows_left = (end_token_ - first_token_) * a_.sizes.group - first_row_;
    rows = clamped(rows_left, 0, schedule.tile_rows);
  }

  __device__ void find_keys(const AttentionSchedule& schedule) {
    const int64_t most_keys = a_.sizes.most_keys;
    int64_t length = 0;
    if (is_sequence() && a_.paged) {
      length = greater(a_.seq_lens[sequence_], 0);
    } else if (is_sequence()) {
      first_key_row_ = clamped(a_.cu_seqlens_k[sequence_], 0, most_keys);
      length = clamped(a_.cu_seqlens_k[sequence_ + 1], first_key_row_, most_keys) - first_key_row_;
    }
    stored_keys_ = lesser(length, most_keys);
    position_of_token_0_ = length - end_token_;

    const KeyRange all{visible_to(0).first, visible_to(rows - 1).end};
    const int64_t start = all.first / kSplitKeys * kSplitKeys;
    const int64_t count = greater(all.end - start, 1);
    const int64_t share = ceil_div(ceil_div(count, kSplitKeys), schedule.splits) * kSplitKeys;
    used_splits = ceil_div(count, share);
    keys = {greater(all.first, start + split * share),
            lesser(all.end, start + (split + 1) * share)};
  }

  const Attention& a_;
  int64_t sequence_, first_token_, end_token_;
  int64_t first_row_;  // of the tile, among its sequence's
  int64_t position_of_token_0_ = 0, stored_keys_ = 0, first_key_row_ = 0;
};

}  // namespace opyard::OPYARD_TARGET
