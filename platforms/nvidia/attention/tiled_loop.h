// One task of attention, by one block, on any GPU from sm_80.
//
// The tile's queries stay in shared memory. Keys and values arrive there a step at a time, while
// the step before is multiplied. A warp scores its 16 rows against all of a step's keys, turns the
// scores into weights where they are, in registers, and multiplies those by its columns of the
// values.
#pragma once

#include "platforms/nvidia/attention/attention.h"
#include "platforms/nvidia/shared_tile.h"

namespace opyard::nvidia {

constexpr int kAttentionThreads = kAttentionWarps * kWarpSize;

// Narrower heads than these are padded with zeros.
template <class T, int kRows, int kKeyWidth, int kValueWidth, int kStepKeys>
class MainLoop {
  // MLA's values are the start of its keys, so they need no copy of their own.
  static constexpr bool kValuesInKeys = kKeyWidth == kMostKeyWidth;
  static constexpr int kRowWarps = kRows / kSquare;
  static constexpr int kWarpColumns = kValueWidth / (kAttentionWarps / kRowWarps);
  static constexpr int kKeySquares = kStepKeys / kSquare, kValueSquares = kWarpColumns / kSquare;
  // Pages hold a multiple of 16 keys, so the keys that a warp copies are in one page.
  static constexpr int kWarpKeys = kStepKeys / kAttentionWarps;
  static_assert(kSquare % kWarpKeys == 0 && kSplitKeys % kStepKeys == 0);

  struct SeparateStage {
    SharedTile<T, kStepKeys, kKeyWidth> keys;
    SharedTile<T, kStepKeys, kValueWidth> values;
  };
  union LatentStage {
    SharedTile<T, kStepKeys, kKeyWidth> keys, values;
  };
  using Stage = std::conditional_t<kValuesInKeys, LatentStage, SeparateStage>;

 public:
  struct Shared {
    SharedTile<T, kRows, kKeyWidth> queries;
    Stage stages[2];
  };
  static_assert(sizeof(Shared) <= 99 << 10, "sm_86 gives a block no more");

  __device__ MainLoop(const AttentionLaunch& call, const AttentionTask& task, Shared& shared)
      : call_(call), a_(call.attention), task_(task), shared_(shared) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      // Rows past the tile's last are computed like the last, and never written.
      const int r = lesser(my_row(half), task.rows - 1);
      visible_[half] = task.visible_to(r);
      // Four lanes (a quad) each hold a share of a row's total, so only one counts the sink.
      softmax_[half] = {task.sink_of(r), quad_lane() == 0 ? 1.f : 0.f};
      rounded_totals_[2 * half] = 1;
    }
  }

  __device__ void run() {
    int64_t first = task_.keys.first / kStepKeys * kStepKeys;
    copy_queries();
    bool has_page = copy_step(first, shared_.stages[0]);
    for (int stage = 0; first < task_.keys.end; first += kStepKeys, stage ^= 1) {
      wait_for_copies<0>();
      // After this barrier the step has arrived, and no warp still reads the other stage.
      const bool has_all_pages = __syncthreads_and(has_page);
      if (first + kStepKeys < task_.keys.end) {
        has_page = copy_step(first + kStepKeys, shared_.stages[stage ^ 1]);
      }
      SquareSums scores[kKeySquares] = {};
      score(shared_.stages[stage], scores);
      if (!has_all_pages) hide_missing_pages(first, scores);
      hide_invisible_keys(first, scores);
      weigh(scores);
      add_values(scores, shared_.stages[stage]);
    }
    wait_for_copies<0>();  // a task with no keys has not waited yet
    write_results();
  }

 private:
  __device__ static int warp() { return threadIdx.x / kWarpSize; }
  __device__ static int quad_lane() { return threadIdx.x % 4; }
  __device__ static int warp_row() { return warp() % kRowWarps * kSquare; }
  __device__ static int warp_column() { return warp() / kRowWarps * kWarpColumns; }
  // A lane holds sums of two rows, one in each half of the warp's 16 rows.
  __device__ static int my_row(int half) { return warp_row() + half * 8 + lane() / 4; }

  // Calls `visit(sum, column)` for this lane's sums of one of its rows.
  template <int kSquares, class Visit>
  __device__ static void for_my_sums(SquareSums (&squares)[kSquares], int half, Visit visit) {
#pragma unroll
    for (int eighth = 0; eighth < 2 * kSquares; ++eighth) {
      float (&sums)[4] = squares[eighth / 2][eighth % 2];
      visit(sums[2 * half], 8 * eighth + 2 * quad_lane());
      visit(sums[2 * half + 1], 8 * eighth + 2 * quad_lane() + 1);
    }
  }

  __device__ void copy_queries() {
    constexpr int kCopiesPerRow = kKeyWidth / kCopyWidth;
#pragma unroll 1
    for (int at = threadIdx.x; at < kRows * kCopiesPerRow; at += kAttentionThreads) {
      const int r = at / kCopiesPerRow, column = at % kCopiesPerRow * kCopyWidth;
      const QueryRow row = task_.row(r);
      copy_async_or_zero(&shared_.queries.rows[r][column],
                         a_.query_at<T>(row.token, row.head, column),
                         r < task_.rows && column < a_.keys.width);
    }
  }

  // Starts the copies of this warp's keys of a step. Returns whether they have a page.
  __device__ bool copy_step(int64_t first, Stage& stage) {
    const int64_t mine = first + warp() * kWarpKeys;
    const Slot slot = task_.slot_of(mine);
    // Keys outside the task become zeros. Hiding their scores is not enough, as 0 * NaN is NaN.
    const int first_wanted = clamped(task_.keys.first - mine, 0, kWarpKeys);
    const int end_wanted = slot.exists ? lesser(task_.keys.end - mine, kWarpKeys) : 0;
    const auto copy = [&](auto& tile, const PagedHeads& source) {
      constexpr int kCopiesPerRow = std::decay_t<decltype(tile)>::kCopiesPerRow;
      static_assert(kWarpKeys * kCopiesPerRow % kWarpSize == 0);
      const T* from = source.row<T>(slot, task_.kv_head);
#pragma unroll
      for (int i = 0; i < kWarpKeys * kCopiesPerRow / kWarpSize; ++i) {
        const int at = i * kWarpSize + lane();
        const int k = at / kCopiesPerRow, column = at % kCopiesPerRow * kCopyWidth;
        copy_async_or_zero(&tile.rows[warp() * kWarpKeys + k][column],
                           from + k * source.token_stride + column,
                           first_wanted <= k && k < end_wanted && column < int(source.width));
      }
    };
    copy(stage.keys, a_.keys);
    if constexpr (!kValuesInKeys) copy(stage.values, a_.values);
    commit_copies();
    return slot.exists || mine >= task_.keys.end;
  }

  __device__ void score(const Stage& stage, SquareSums (&scores)[kKeySquares]) const {
#pragma unroll 4
    for (int column = 0; column < kKeyWidth; column += kSquare) {
      const Square queries = shared_.queries.square(warp_row(), column);
#pragma unroll
      for (int i = 0; i < kKeySquares; ++i) {
        multiply_by_rows<T>(scores[i], queries, stage.keys.square(i * kSquare, column));
      }
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      for_my_sums(scores, half, [&](float& score, int) { score *= a_.scale; });
      if (a_.softcap == 0) continue;
      for_my_sums(scores, half, [&](float& score, int) { score = a_.capped(score); });
    }
  }

  __device__ void hide_missing_pages(int64_t first, SquareSums (&scores)[kKeySquares]) const {
#pragma unroll
    for (int i = 0; i < kKeySquares; ++i) {
      if (task_.slot_of(first + i * kSquare).exists) continue;
#pragma unroll
      for (int j = 0; j < 8; ++j) scores[i][j / 4][j % 4] = -INFINITY;
    }
  }

  __device__ void hide_invisible_keys(int64_t first, SquareSums (&scores)[kKeySquares]) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const KeyRange& visible = visible_[half];
      if (visible.first <= first && first + kStepKeys <= visible.end) continue;
      const int from = clamped(visible.first - first, 0, kStepKeys);
      const int end = clamped(visible.end - first, 0, kStepKeys);
      for_my_sums(scores, half, [&](float& score, int key) {
        if (key < from || key >= end) score = -INFINITY;
      });
    }
  }

  // Turns the scores into weights.
  __device__ void weigh(SquareSums (&scores)[kKeySquares]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float peak = -INFINITY;
      for_my_sums(scores, half, [&](float& score, int) { peak = fmaxf(peak, score); });
      peak = fmaxf(peak, shuffle_xor(peak, 1));
      peak = fmaxf(peak, shuffle_xor(peak, 2));
      Softmax& softmax = softmax_[half];
      const float factor = softmax.raise_peak(peak);
      for_my_sums(sums_, half, [&](float& sum, int) { sum *= factor; });
      rounded_totals_[2 * half] *= factor;
      for_my_sums(scores, half, [&](float& score, int) {
        score = softmax.weight(score);
        softmax.total += score;
      });
    }
  }

  __device__ void add_values(const SquareSums (&weights)[kKeySquares], const Stage& stage) {
#pragma unroll
    for (int i = 0; i < kKeySquares; ++i) {
      // mma's results have the layout of its first operand, so the weights stay in their lanes.
      const auto& [left, right] = weights[i];
      const Square rounded{{round_pair<T>(left[0], left[1]), round_pair<T>(left[2], left[3]),
                            round_pair<T>(right[0], right[1]), round_pair<T>(right[2], right[3])}};
      const uint32_t ones = round_pair<T>(1, 1);
      mma<T>(rounded_totals_, rounded.words, ones, ones);
#pragma unroll
      for (int j = 0; j < kValueSquares; ++j) {
        const int column = warp_column() + j * kSquare;
        multiply_by_rows<T>(sums_[j], rounded, stage.values.transposed_square(i * kSquare, column));
      }
    }
  }

  __device__ void write_results() {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      Softmax& softmax = softmax_[half];
      softmax.total += shuffle_xor(softmax.total, 1);
      softmax.total += shuffle_xor(softmax.total, 2);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (my_row(half) >= task_.rows) continue;
      const QueryRow row = task_.row(my_row(half));
      if (quad_lane() == 0 && warp_column() == 0) call_.write_lse(task_, row, softmax_[half].lse());
      const float normalizer = inverse_or_zero(rounded_totals_[2 * half]);
#pragma unroll
      for (int eighth = 0; eighth < 2 * kValueSquares; ++eighth) {
        const float (&sums)[4] = sums_[eighth / 2][eighth % 2];
        const float pair[] = {sums[2 * half] * normalizer, sums[2 * half + 1] * normalizer};
        const int column = warp_column() + 8 * eighth + 2 * quad_lane();
        if (column < a_.out.width) call_.write_out<T>(task_.part, row, column, pair);
      }
    }
  }

  const AttentionLaunch& call_;
  const Attention& a_;
  const AttentionTask& task_;
  Shared& shared_;
  KeyRange visible_[2];
  Softmax softmax_[2];
  // The output is divided by the total of the rounded weights, so that if all the values are equal
  // they come out unchanged. These are `mma` accumulators, and the two rows use entries 0 and 2.
  float rounded_totals_[4] = {};
  SquareSums sums_[kValueSquares] = {};
};

}  // namespace opyard::nvidia
