// The softmax of attention's wgmma kernels, and their results.
//
// A lane has two rows of wgmma's sums. Entry i is in row `half` = i / 2 % 2, and in column
// i / 4 * 8 + lane % 4 * 2 + i % 2.
#pragma once

#include <cfloat>

#include "platforms/nvidia/attention/base2_softmax.h"
#include "platforms/nvidia/attention/wgmma_producer.h"

namespace opyard::nvidia {

// Calls `visit(sum, column)` for this lane's sums of one of its rows. `column` is counted from the
// lane's first column, lane % 4 * 2.
template <int kN, class Visit>
__device__ __forceinline__ void for_my_sums(WgmmaSums& sums, int half, Visit visit) {
#pragma unroll
  for (int i = 0; i < kN / 4; ++i) visit(sums[i / 2 * 4 + 2 * half + i % 2], i / 2 * 8 + i % 2);
}

// A lane's two rows of a task.
class RowPair {
 public:
  // `rows` are those of this lane's warp.
  __device__ RowPair(const AttentionLaunch& call, const TaskNotes& task, const RowNotes* rows)
      : call_(call),
        task_(task),
        rows_(rows + lane() / 4),
        scale_(fmaxf(call.attention.scale * kLog2E, FLT_MIN)),
        first_seen_by_both_(max(notes(0).first_key, notes(1).first_key)),
        end_seen_by_both_(min(notes(0).end_key, notes(1).end_key)) {}

  __device__ Base2Softmax softmax_of_sink(int half) const {
    return {notes(half).sink * kLog2E, notes(half).sink == -INFINITY ? 0.f : 1.f};
  }

  // `missing` has a bit for each 16 keys that have no page.
  template <int kKeys>
  __device__ __forceinline__ void hide_keys(WgmmaSums& scores, int32_t first,
                                            uint32_t missing) const {
    if (missing != 0) {
#pragma unroll
      for (int i = 0; i < kKeys / 2; ++i) {
        if (missing >> (i / 4 * 8 / kChunkKeys) & 1) scores[i] = -INFINITY;
      }
    }
    // The whole warp takes the same branch, which keeps wgmma's operands in uniform registers.
    const bool sees_all = first_seen_by_both_ <= first && kKeys <= end_seen_by_both_ - first;
    if (__all_sync(~0u, sees_all)) return;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int32_t mine = first + lane() % 4 * 2;
      const int32_t from = notes(half).first_key - mine, end = notes(half).end_key - mine;
      for_my_sums<kKeys>(scores, half, [&](float& score, int key) {
        if (key < from || key >= end) score = -INFINITY;
      });
    }
  }

  // Turns the scores into weights, and gives the factors for the sums of the earlier steps.
  template <int kKeys>
  __device__ __forceinline__ void weigh(WgmmaSums& scores, Base2Softmax (&softmax)[2],
                                        float (&factors)[2]) const {
    constexpr int kChains = 8;  // independent running maxima, half of them for each row
    float peaks[kChains];
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i)
      peaks[i % kChains] = i < kChains ? scores[i] : fmaxf(peaks[i % kChains], scores[i]);
    float of_row[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float* mine = peaks + 2 * half;
      of_row[half] = fmaxf(fmaxf(mine[0], mine[1]), fmaxf(mine[4], mine[5]));
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
      of_row[i % 2] = fmaxf(of_row[i % 2], shuffle_xor(of_row[i % 2], 1 << i / 2));
#pragma unroll
    for (int half = 0; half < 2; ++half)
      factors[half] = softmax[half].raise_peak(__fmul_rn(of_row[half], scale_));
    // The scaled peak was rounded, but the fused multiply-add below does not round the scaled
    // scores. With a huge peak that error could overflow a weight, so such a row's scores are
    // scaled first.
    constexpr float kHugePeak = 1 << 20;
    float scales[] = {scale_, scale_};
    if (__any_sync(~0u,
                   fmaxf(fabsf(softmax[0].offset()), fabsf(softmax[1].offset())) > kHugePeak)) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const bool is_huge = fabsf(softmax[half].offset()) > kHugePeak;
        const float early = is_huge ? scale_ : 1;
        for_my_sums<kKeys>(scores, half,
                           [&](float& score, int) { score = __fmul_rn(score, early); });
        if (is_huge) scales[half] = 1;
      }
    }
    const float offsets[] = {softmax[0].offset(), softmax[1].offset()};
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) {
      const int half = i / 2 % 2;
      scores[i] = quick_exp2(fmaf(scores[i], scales[half], -offsets[half]));
      softmax[half].total += scores[i];
    }
  }

  // Writes kN columns of both rows.
  template <class T, int kN>
  __device__ __forceinline__ void write_sums(WgmmaSums& sums, const Base2Softmax (&softmax)[2],
                                             int first_column) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      if (notes(half).token < 0) continue;
      const QueryRow row = row_of(half);
      const float normalizer = leaves_spans() ? 1 : softmax[half].normalizer();
      const auto pair = [&](int i) {
        return float2{normalized(sums[4 * i + 2 * half], normalizer),
                      normalized(sums[4 * i + 2 * half + 1], normalizer)};
      };
      const int column = first_column + lane() % 4 * 2;
      if (call_.grid.parts > 1) {
        auto* to = reinterpret_cast<float2*>(call_.partial_row(task_.part, row) + column);
#pragma unroll
        for (int i = 0; i < kN / 8; ++i) to[4 * i] = pair(i);
      } else {
        auto* to =
            reinterpret_cast<uint32_t*>(call_.attention.out.row<T>(row.token, row.head) + column);
#pragma unroll
        for (int i = 0; i < kN / 8; ++i) to[4 * i] = round_pair<T>(pair(i).x, pair(i).y);
      }
    }
  }

  __device__ void write_softmax(const Base2Softmax (&softmax)[2]) const {
    if (call_.grid.parts == 1 && !call_.attention.lse) return;
    // Two lanes of a quad each take a row.
    const int half = lane() % 2;
    if (lane() % 4 >= 2 || notes(half).token < 0) return;
    const Base2Softmax mine = half == 0 ? softmax[0] : softmax[1];
    if (call_.grid.parts == 1) return call_.write_final_lse(row_of(half), mine.lse());
    const Softmax stored = leaves_spans() ? Softmax{mine.peak, mine.total} : Softmax{mine.lse(), 1};
    call_.write_partial_softmax(task_.part, task_.used_parts, row_of(half), stored);
  }

 private:
  __device__ const RowNotes& notes(int half) const { return rows_[8 * half]; }
  __device__ QueryRow row_of(int half) const {
    return {uint32_t(notes(half).token), uint32_t(notes(half).head)};
  }

  // Whether the sums are left for `join_spans`, which needs them not yet divided by their totals.
  __device__ bool leaves_spans() const {
    return call_.grid.parts > 1 && call_.attention.batch_invariant;
  }

  const AttentionLaunch& call_;
  const TaskNotes& task_;
  const RowNotes* const rows_;
  const float scale_;
  const int32_t first_seen_by_both_, end_seen_by_both_;
};

// The weights as wgmma's register operands, of 16 keys each.
template <class T, int kKeys>
__device__ __forceinline__ void round_weights(const WgmmaSums& weights,
                                              uint32_t (&operands)[kKeys / 16][4]) {
#pragma unroll
  for (int i = 0; i < kKeys / 4; ++i) {
    operands[i / 4][i % 4] = round_pair<T>(weights[2 * i], weights[2 * i + 1]);
    pin(operands[i / 4][i % 4]);
  }
}

// Whether the running maximum rose in any row of the warp. After the first few steps that is rare,
// so the sums seldom need `rescale`.
__device__ __forceinline__ bool has_a_peak_risen(const float (&factors)[2]) {
  return __any_sync(~0u, factors[0] != 1 || factors[1] != 1);
}

template <int kN>
__device__ __forceinline__ void rescale(WgmmaSums& sums, const float (&factors)[2]) {
#pragma unroll
  for (int i = 0; i < kN / 2; ++i) sums[i] *= factors[i / 2 % 2];
}

// Launches a persistent kernel on all the tasks.
template <class Shared, class Kernel>
static void launch_wgmma_attention(Kernel kernel, int threads, int step_keys,
                                   const AttentionLaunch& call, const Context& context) {
  const Attention& a = call.attention;
  const int64_t blocks = lesser(call.grid.tasks, gpu_at(context.device.index).multiprocessors);
  launch(kernel, blocks, {threads, sizeof(Shared) + kSwizzleAlignment}, context, call,
         CacheMaps(a, step_keys));
}

}  // namespace opyard::nvidia
