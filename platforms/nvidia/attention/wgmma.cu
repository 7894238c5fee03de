// Attention for many rows of each sequence, on Hopper's wgmma.
//
// Each consumer warpgroup has 64 rows of a tile, and takes 128 keys at a step. The warpgroups take
// turns to start their products, so that one computes its softmax while the tensor cores serve
// another.

#include "platforms/nvidia/attention/join_spans.h"
#include "platforms/nvidia/attention/wgmma_softmax.h"

namespace opyard::nvidia {
namespace {

constexpr int kStages = 2;  // of the queries
template <int kWidth>
constexpr int kCacheStages = 256 / kWidth;

template <int kWidth>
constexpr int kWarpgroups = wgmma_warpgroups(kWidth);
template <int kWidth>
constexpr int kRows = wgmma_rows(kWidth);
template <int kWidth>
constexpr int kBlockThreads = (1 + kWarpgroups<kWidth>)*kWarpgroupThreads;

template <int kWidth>
struct Shared {
  SwizzledMatrix<kRows<kWidth>, kWidth> queries[kStages];
  SwizzledMatrix<kWgmmaKeys, kWidth> keys[kCacheStages<kWidth>], values[kCacheStages<kWidth>];
  QueryStages<kRows<kWidth>, kWidth, kStages> query_stages;
  CacheStages<kWgmmaKeys, kWidth, kCacheStages<kWidth>> key_stages, value_stages;
};

// With kInSpans, each step is a span: its softmax and its sums start afresh, and are then joined to
// those before. `join_spans` does the same, so a row has the same bits whichever kernel joins them.
template <class T, int kWidth, bool kInSpans>
class Consumer {
 public:
  __device__ Consumer(const AttentionLaunch& call, Shared<kWidth>& shared)
      : call_(call), shared_(shared), warpgroup_(uniform_warp() / 4 - 1) {}

  __device__ __forceinline__ void run() {
    if (is_last_warpgroup()) pass_the_turn();
    auto& stages = shared_.query_stages;
#pragma unroll 1
    for (uint32_t turn = 0;; ++turn) {
      stages.turns.wait_until_full(turn);
      const TaskNotes& task = stages.tasks[turn % kStages];
      const int steps = uniform(task.steps);
      if (steps == TaskNotes::kNoMoreTasks) return;
      if (kInSpans && uniform(stages.rows[turn % kStages][kWarpgroupRows * warpgroup_].token) < 0) {
        skip_steps(steps);
        stages.turns.release(turn);
        continue;
      }
      fence_async();
      queries_ = shared_.queries[turn % kStages].rows_from(kWarpgroupRows * warpgroup_);
      const RowPair rows(call_, task, stages.rows[turn % kStages] + 16 * consumer_warp());
      Base2Softmax softmax[] = {rows.softmax_of_sink(0), rows.softmax_of_sink(1)};
      WgmmaSums sums = {};
      if constexpr (kInSpans) {
        add_spans(task.first_key, steps, rows, softmax, sums);
      } else if (steps > 0) {
        add_steps(task.first_key, steps, rows, softmax, sums);
      }
      rows.write_sums<T, kWidth>(sums, softmax, /*first_column=*/0);
      rows.write_softmax(softmax);
      stages.turns.release(turn);
    }
  }

 private:
  using Matrix = SwizzledMatrix<kWgmmaKeys, kWidth>;
  using Weights = uint32_t[kWgmmaKeys / 16][4];
  using Queries = SwizzledMatrix<kRows<kWidth>, kWidth>;

  static constexpr int kFirstTurnBarrier = 1;  // __syncthreads has number 0

  __device__ bool is_last_warpgroup() const { return warpgroup_ == kWarpgroups<kWidth> - 1; }
  __device__ void wait_for_my_turn() const {
    wait_at_named_barrier<2 * kWarpgroupThreads>(kFirstTurnBarrier + warpgroup_);
  }
  __device__ void pass_the_turn() const {
    const int next = is_last_warpgroup() ? 0 : warpgroup_ + 1;
    arrive_at_named_barrier<2 * kWarpgroupThreads>(kFirstTurnBarrier + next);
  }

  // Returns a mask with a bit for each 16 keys of the step that have no page.
  __device__ __forceinline__ uint32_t start_scores(WgmmaSums& scores, uint32_t step) const {
    shared_.key_stages.turns.wait_until_full(step);
    const uint32_t missing = shared_.key_stages.missing[step % kCacheStages<kWidth>];
    const uint64_t keys = shared_.keys[step % kCacheStages<kWidth>].rows_from(0);
    wgmma_begin();
#pragma unroll
    for (int k16 = 0; k16 < kWidth / 16; ++k16) {
      wgmma<T, kWgmmaKeys>(scores, queries_ + Queries::channels_offset(k16),
                           keys + Matrix::channels_offset(k16), /*adds=*/k16 > 0);
    }
    wgmma_commit();
    return missing;
  }

  __device__ __forceinline__ void finish_scores(WgmmaSums& scores, uint32_t step, uint32_t missing,
                                                const RowPair& rows, int32_t first_key) const {
    pin_sums<kWgmmaKeys>(scores);
    missing = uniform(missing);  // which also waits for its load
    shared_.key_stages.turns.release(step);
    rows.hide_keys<kWgmmaKeys>(scores, first_key, missing);
  }

  __device__ __forceinline__ void start_values(WgmmaSums& sums, const Weights& weights,
                                               uint32_t step) const {
    shared_.value_stages.turns.wait_until_full(step);
    const uint64_t values = shared_.values[step % kCacheStages<kWidth>].slices_from(0);
    if constexpr (!kInSpans) pin_sums<kWidth>(sums);
    wgmma_begin();
#pragma unroll
    for (int k16 = 0; k16 < kWgmmaKeys / 16; ++k16) {
      wgmma<T, kWidth, /*kTransposed=*/true>(sums, weights[k16], values + Matrix::rows_offset(k16),
                                             /*adds=*/k16 > 0 || !kInSpans);
    }
    wgmma_commit();
  }

  __device__ __forceinline__ void finish_values(WgmmaSums& sums, uint32_t step) const {
    wgmma_wait<0>();
    pin_sums<kWidth>(sums);
    shared_.value_stages.turns.release(step);
  }

  // Each step's softmax also overlaps the previous step's product of weights and values.
  __device__ __forceinline__ void add_steps(int32_t first_key, int steps, const RowPair& rows,
                                            Base2Softmax (&softmax)[2], WgmmaSums& sums) {
    if (lane() % 4 != 0) softmax[0].total = softmax[1].total = 0;  // one lane counts the sink
    const uint32_t last_step = step_ + steps - 1;
    WgmmaSums scores;
    Weights weights;
    float factors[2];
    const uint32_t first_missing = start_scores(scores, step_);
    wgmma_wait<0>();
    finish_scores(scores, step_, first_missing, rows, first_key);
    rows.weigh<kWgmmaKeys>(scores, softmax, factors);
    round_weights<T, kWgmmaKeys>(scores, weights);
#pragma unroll 1
    for (; step_ != last_step; ++step_) {
      first_key += kWgmmaKeys;
      wait_for_my_turn();
      const uint32_t missing = start_scores(scores, step_ + 1);
      start_values(sums, weights, step_);
      pass_the_turn();
      wgmma_wait<1>();
      finish_scores(scores, step_ + 1, missing, rows, first_key);
      rows.weigh<kWgmmaKeys>(scores, softmax, factors);
      pin_sums<kWgmmaKeys>(scores);
      finish_values(sums, step_);
      round_weights<T, kWgmmaKeys>(scores, weights);
      if (has_a_peak_risen(factors)) rescale<kWidth>(sums, factors);
    }
    start_values(sums, weights, step_);
    for (Base2Softmax& each : softmax) each.gather_total();
    finish_values(sums, step_++);
  }

  // The registers hold a span's scores or its sums, but not both, so nothing overlaps here.
  __device__ __forceinline__ void add_spans(int32_t first_key, int steps, const RowPair& rows,
                                            Base2Softmax (&softmax)[2], WgmmaSums& sums) {
#pragma unroll 1
    for (const uint32_t end = step_ + steps; step_ != end; ++step_, first_key += kWgmmaKeys) {
      WgmmaSums scores, span;
      wait_for_my_turn();
      const uint32_t missing = start_scores(scores, step_);
      wgmma_wait<0>();
      pass_the_turn();
      finish_scores(scores, step_, missing, rows, first_key);
      Base2Softmax of_span[2];
      float unused[2];
      rows.weigh<kWgmmaKeys>(scores, of_span, unused);
      Weights weights;
      round_weights<T, kWgmmaKeys>(scores, weights);
      start_values(span, weights, step_);
      Base2Softmax::Factors factors[2];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        of_span[half].gather_total();
        factors[half] = softmax[half].absorb(of_span[half]);
      }
      finish_values(span, step_);
#pragma unroll
      for (int i = 0; i < kWidth / 2; ++i) sums[i] = factors[i / 2 % 2].join(sums[i], span[i]);
    }
  }

  // A warpgroup with no rows leaves the tensor cores to the others.
  __device__ __forceinline__ void skip_steps(int steps) {
#pragma unroll 1
    for (const uint32_t end = step_ + steps; step_ != end; ++step_) {
      wait_for_my_turn();
      pass_the_turn();
      shared_.key_stages.turns.wait_until_full(step_);
      shared_.key_stages.turns.release(step_);
      shared_.value_stages.turns.wait_until_full(step_);
      shared_.value_stages.turns.release(step_);
    }
  }

  const AttentionLaunch& call_;
  Shared<kWidth>& shared_;
  const int warpgroup_;
  uint64_t queries_;
  uint32_t step_ = 0;  // runs on from one task to the next
};

template <class T, int kWidth, bool kInSpans>
__global__ __launch_bounds__(kBlockThreads<kWidth>,
                             1) void attend_tasks(const __grid_constant__ AttentionLaunch call,
                                                  const __grid_constant__ CacheMaps maps) {
  auto& shared = *reinterpret_cast<Shared<kWidth>*>(swizzle_aligned_shared());
  if (threadIdx.x == 0) {
    shared.query_stages.init(4 * kWarpgroups<kWidth>);
    shared.key_stages.init(4 * kWarpgroups<kWidth>);
    shared.value_stages.init(4 * kWarpgroups<kWidth>);
    fence_async();
    prefetch_tensor_map(&maps.keys);
    prefetch_tensor_map(&maps.values);
  }
  __syncthreads();
  constexpr RegisterShares kRegisters = register_shares(kWarpgroups<kWidth>);
  if (threadIdx.x < kProducerThreads) {
    release_registers<kRegisters.producer>();
    const Attention& a = call.attention;
    if (producer_warp() == kKeyWarp) {
      shared.key_stages.template produce<T, /*kHasValues=*/false>(call, a.keys, maps.keys,
                                                                  maps.box_keys, shared.keys);
    } else if (producer_warp() == kValueWarp) {
      shared.value_stages.template produce<T, /*kHasValues=*/true>(call, a.values, maps.values,
                                                                   maps.box_keys, shared.values);
    } else {
      shared.query_stages.template produce<T, kWgmmaKeys>(call, shared.queries);
    }
  } else {
    claim_registers<kRegisters.consumer>();
    begin_kernel();
    Consumer<T, kWidth, kInSpans>(call, shared).run();
  }
}

template <class T, int kWidth>
void launch_width(const AttentionLaunch& call, const Context& context) {
  const auto kernel = call.attention.batch_invariant ? attend_tasks<T, kWidth, true>
                                                     : attend_tasks<T, kWidth, false>;
  launch_wgmma_attention<Shared<kWidth>>(kernel, kBlockThreads<kWidth>, kWgmmaKeys, call, context);
  if (call.attention.batch_invariant) return join_spans<T, kWidth>(call, context);
  merge_parts<T>(call, context);
}

}  // namespace

void attend_wgmma(const AttentionLaunch& call, const Context& context) {
  with_half_type(call.attention.dtype, [&](auto type) {
    if (call.attention.keys.width == 64) return launch_width<decltype(type), 64>(call, context);
    launch_width<decltype(type), 128>(call, context);
  });
}

}  // namespace opyard::nvidia
