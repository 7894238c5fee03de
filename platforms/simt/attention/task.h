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
    const int64_t tile_and_head = number / schedule.splits;
    split = number % schedule.splits;
    part = split / schedule.cluster_blocks;
    kv_head = tile_and_head % a.sizes.kv_heads;
    // Later queries see more keys, so they start first.
    tile_ = tiles(a, schedule) - 1 - tile_and_head / a.sizes.kv_heads;
    find_work(schedule);
  }

  __device__ void find_work(const AttentionSchedule& schedule) {
    find_rows(schedule);
    length_ = paged_length();
    if (rows > 0) find_keys(schedule);
  }

  // For a task that was made while the offsets and lengths could still change.
  __device__ bool is_up_to_date() const {
    const int64_t first = first_token_of(sequence_), end = first_token_of(sequence_ + 1);
    const int64_t length = paged_length();
    return a_.paged && first == first_token_ && end == end_token_ && length == length_;
  }

  __device__ bool has_work() const { return rows > 0 && part < used_parts; }

  __device__ QueryRow row(int r) const {
    const uint32_t number = first_row_ + r, group = a_.sizes.group;
    return {first_token_ + a_.by_group.quotient(number),
            kv_head * group + a_.by_group.remainder(number)};
  }

  // In all the splits together.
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
  __device__ Slot slot_of(int64_t key) const { return slot_in(page_of(key), key); }

  // The same in two steps. The first only loads, so a kernel can take it early.
  __device__ int32_t page_of(int64_t key) const {
    if (key >= keys.end) return -1;
    if (!a_.paged) return 0;
    return pages()[a_.by_page_size.quotient(key)];
  }
  __device__ Slot slot_in(int32_t page, int64_t key) const {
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
  KeyRange keys{};     // of this split, which some row sees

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

  __device__ int64_t paged_length() const {
    return is_sequence() && a_.paged ? greater(a_.seq_lens[sequence_], 0) : 0;
  }
  __device__ int64_t stored_keys() const { return lesser(length_, a_.sizes.most_keys); }

  __device__ KeyRange visible_to_token(int64_t token) const {
    const int64_t position = length_ - end_token_ + token;
    return {a_.window ? greater(0, position - a_.window + 1) : 0,
            a_.causal ? lesser(stored_keys(), position + 1) : stored_keys()};
  }

  __device__ void find_rows(const AttentionSchedule& schedule) {
    const auto first_tile_of = [&](int64_t sequence) {
      return schedule.first_tile(first_token_of(sequence) * a_.sizes.group, sequence + 1);
    };
    // The last sequence whose tiles start at or before this one.
    sequence_ = -1;
    for (int64_t after = a_.sizes.sequences + 1; after - sequence_ > 1;) {
      const int64_t middle = (sequence_ + after) / 2;
      if (first_tile_of(middle) <= tile_) {
        sequence_ = middle;
      } else {
        after = middle;
      }
    }
    first_token_ = first_token_of(sequence_);
    end_token_ = first_token_of(sequence_ + 1);
    first_row_ = (tile_ - first_tile_of(sequence_)) * schedule.tile_rows;
    const int64_t rows_left = (end_token_ - first_token_) * a_.sizes.group - first_row_;
    rows = clamped(rows_left, 0, schedule.tile_rows);
  }

  __device__ void find_keys(const AttentionSchedule& schedule) {
    if (is_sequence() && !a_.paged) {
      const int64_t most_keys = a_.sizes.most_keys;
      first_key_row_ = clamped(a_.cu_seqlens_k[sequence_], 0, most_keys);
      length_ = clamped(a_.cu_seqlens_k[sequence_ + 1], first_key_row_, most_keys) - first_key_row_;
    }
    const KeyRange all{visible_to(0).first, visible_to(rows - 1).end};
    const int64_t grain = schedule.split_keys, start = all.first / grain * grain;
    const int64_t count = greater(all.end - start, 1);
    const int64_t share = ceil_div(count, grain * schedule.splits) * grain;
    used_parts = ceil_div(count, share * schedule.cluster_blocks);
    keys = {greater(all.first, start + split * share),
            lesser(all.end, start + (split + 1) * share)};
  }

  const Attention& a_;
  int64_t tile_, sequence_, first_token_, end_token_;
  int64_t first_row_;  // of the tile, among its sequence's
  int64_t length_, first_key_row_ = 0;
};

}  // namespace opyard::OPYARD_TARGET
