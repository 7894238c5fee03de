// The softmax of attention's wgmma kernels, and their results.
//
// A lane has two rows of wgmma's sums. Entry i is in row `half` = i / 2 % 2, and in column
// i / 4 * 8 + lane % 4 * 2 + i % 2.
#pragma once

#include <cfloat>

#include "platforms/nvidia/attention/wgmma_producer.h"

namespace opyard::nvidia {

constexpr float kLog2E = 1.44269504f, kLn2 = 0.69314718f;

// As Softmax, in powers of 2. Each rounding is spelled out, so that every kernel makes the same.
struct Base2Softmax {
  float peak = -INFINITY, total = 0;

  // What to subtract from scores. Where all are -inf, that must not make NaN.
  __device__ float offset() const { return peak == -INFINITY ? 0 : peak; }

  // Makes room for a score. Returns the factor for all that was weighted before.
  __device__ float raise_peak(float score) {
    const float old_peak = peak;
    peak = fmaxf(peak, score);
    const float factor = quick_exp2(__fsub_rn(old_peak, offset()));
    total = __fmul_rn(total, factor);
    return factor;
  }

  struct Factors {
    float of_earlier, of_later;

    __device__ float join(float earlier, float later) const {
      return fmaf(later, of_later, __fmul_rn(earlier, of_earlier));
    }
  };

  // Takes in the softmax of later keys. Returns how to join the sums of the two.
  __device__ Factors absorb(const Base2Softmax& later) {
    const float of_earlier = raise_peak(later.peak);
    const float of_later = quick_exp2(__fsub_rn(later.peak, offset()));
    total = fmaf(later.total, of_later, total);
    return {of_earlier, of_later};
  }

  // Adding 0 gives every zero the same sign.
  __device__ float normalized(float sum) const { return fmaf(sum, inverse_or_zero(total), 0); }
  __device__ float lse() const { return fmaf(peak, kLn2, logf(total)); }

  // Within a step, each lane of a quad holds only its share of the total.
  __device__ void gather_total() {
    total += shuffle_xor(total, 1);
    total += shuffle_xor(total, 2);
  }
};

// Calls `visit(sum, column)` for this lane's sums of one of its rows, less its own first column.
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
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float peaks[] = {-INFINITY, -INFINITY};
      for_my_sums<kKeys>(scores, half, [&](float& score, int key) {
        peaks[key % 2] = fmaxf(peaks[key % 2], score);
      });
      float peak = fmaxf(peaks[0], peaks[1]);
      peak = fmaxf(peak, shuffle_xor(peak, 1));
      peak = fmaxf(peak, shuffle_xor(peak, 2));
      factors[half] = softmax[half].raise_peak(__fmul_rn(peak, scale_));
    }
    // The peak was rounded, and a fused multiply-add does not round the scores alike. For a huge
    // peak the difference would overflow a weight, so those scores are scaled beforehand.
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
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float offset = softmax[half].offset();
      for_my_sums<kKeys>(scores, half, [&](float& score, int) {
        score = quick_exp2(fmaf(score, scales[half], -offset));
        softmax[half].total += score;
      });
    }
  }

  // Writes kN columns of both rows. With several parts they are left for `join_parts`.
  template <class T, int kN>
  __device__ __forceinline__ void write_sums(WgmmaSums& sums, const Base2Softmax (&softmax)[2],
                                             int first_column) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const QueryRow row{notes(half).token, notes(half).head};
      if (row.token < 0) continue;
      const auto for_pairs = [&](auto write) {
#pragma unroll
        for (int i = 0; i < kN / 8; ++i) {
          write(first_column + 8 * i + lane() % 4 * 2, sums[4 * i + 2 * half],
                sums[4 * i + 2 * half + 1]);
        }
      };
      if (call_.schedule.parts() > 1) {
        float* to = call_.partial_row(task_.part, row);
        for_pairs([&](int column, float a, float b) {
          *reinterpret_cast<float2*>(to + column) = {a, b};
        });
      } else {
        T* to = call_.attention.out.row<T>(row.token, row.head);
        const Base2Softmax all = softmax[half];
        for_pairs([&](int column, float a, float b) {
          *reinterpret_cast<uint32_t*>(to + column) =
              round_pair<T>(all.normalized(a), all.normalized(b));
        });
      }
    }
  }

  __device__ void write_softmax(const Base2Softmax (&softmax)[2]) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const QueryRow row{notes(half).token, notes(half).head};
      if (row.token < 0 || lane() % 4 != 0) continue;
      if (call_.schedule.parts() > 1) {
        const Softmax stored{softmax[half].peak, softmax[half].total};
        call_.write_partial_softmax(task_.part, task_.used_parts, row, stored);
      } else if (call_.attention.lse) {
        call_.write_final_lse(row, softmax[half].lse());
      }
    }
  }

 private:
  __device__ const RowNotes& notes(int half) const { return rows_[8 * half]; }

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

template <int kN>
__device__ __forceinline__ void rescale(WgmmaSums& sums, const float (&factors)[2]) {
#pragma unroll
  for (int i = 0; i < kN / 2; ++i) sums[i] *= factors[i / 2 % 2];
}

constexpr int kJoinThreads = 64;

// Joins a row's parts in their order. A thread takes four numbers of the output.
template <class T>
static __global__ void join_parts(const __grid_constant__ AttentionLaunch call, uint32_t cells) {
  constexpr int kBatch = 16;  // parts whose loads are in flight together
  const Attention& a = call.attention;
  const uint32_t at = blockIdx.x * kJoinThreads + threadIdx.x, row_cells = a.out.width / 4;
  const uint32_t number = at / row_cells, cell = at % row_cells;
  const uint32_t heads = a.sizes.kv_heads * a.sizes.group;
  const QueryRow row{number / heads, number % heads};
  const int most_parts = call.schedule.parts();
  const auto* of_part = call.partial.softmax + int64_t{number} * most_parts;
  const auto* sums = reinterpret_cast<const float4*>(call.partial_row(0, row)) + cell;
  begin_kernel();
  if (at >= cells) return;
  // Bad offsets may leave a row unwritten.
  const int parts = clamped(call.partial.used_parts[number], 0, most_parts);

  Base2Softmax all;
  float joined[4] = {};
  for (int first = 0; first < parts; first += kBatch) {
    Softmax loaded[kBatch];
    float4 loaded_sums[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int part = min(first + i, parts - 1);
      loaded[i] = of_part[part];
      loaded_sums[i] = sums[part * row_cells];
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (first + i >= parts) break;
      const auto factors = all.absorb({loaded[i].peak, loaded[i].total});
      for (int j = 0; j < 4; ++j) joined[j] = factors.join(joined[j], (&loaded_sums[i].x)[j]);
    }
  }
  for (float& sum : joined) sum = all.normalized(sum);
  call.write_final_out<T>(row, 4 * cell, joined);
  if (cell == 0) call.write_final_lse(row, all.lse());
}

// Launches a persistent kernel on all the tasks, and then joins what it left.
template <class T, class Shared, class Kernel>
static void launch_wgmma_attention(Kernel kernel, int step_keys, const AttentionLaunch& call,
                                   const Context& context) {
  const Attention& a = call.attention;
  const int64_t blocks =
      lesser(AttentionTask::count(a, call.schedule), gpu_at(context.device.index).multiprocessors);
  launch(kernel, blocks, {kWgmmaThreads, sizeof(Shared) + kSwizzleAlignment}, context, call,
         CacheMaps(a, step_keys));
  if (call.schedule.parts() == 1) return;
  const uint32_t cells = a.sizes.rows() * a.out.width / 4;
  launch(join_parts<T>, ceil_div(cells, kJoinThreads), kJoinThreads, context, call, cells);
}

}  // namespace opyard::nvidia
