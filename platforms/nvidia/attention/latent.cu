// MLA at DeepSeek's sizes, on Hopper's wgmma.
//
// A tile's sums fill the registers of both consumer warpgroups, so each has half of the columns.
// The first also computes the scores and weights, and leaves the weights in shared memory for the
// second. The weights overwrite the keys' rotary channels, which only the scores needed.

#include "platforms/nvidia/attention/wgmma_softmax.h"

namespace opyard::nvidia {
namespace {

constexpr int kStages = 2;
constexpr int kSumsWidth = 128, kSumsOfWarpgroup = kLatentWidth / 2 / kSumsWidth;

using Latents = SwizzledMatrix<kLatentKeys, kLatentKeyWidth>;
static_assert(kLatentRows == kLatentKeys && kLatentKeys == kBoxChannels,
              "the queries are laid out as the latents are, and the weights as one slice");

struct Shared {
  Latents queries[1], latents[kStages];
  QueryStages<kLatentRows, kLatentKeyWidth, 1> query_stages;
  CacheStages<kLatentKeys, kLatentKeyWidth, kStages> latent_stages;
  // Each thread of the first warpgroup passes these to the matching thread of the second.
  float2 factors[kStages][kWarpgroupThreads];
  Base2Softmax softmax[kWarpgroupThreads][2];
  Barrier weighed[kStages], finished;
};

template <class T, bool kIsFirst>
class Consumer {
 public:
  __device__ Consumer(const AttentionLaunch& call, Shared& shared) : call_(call), shared_(shared) {}

  __device__ __forceinline__ void run() {
    auto& stages = shared_.query_stages;
#pragma unroll 1
    for (uint32_t turn = 0;; ++turn) {
      stages.turns.wait_until_full(turn);
      const TaskNotes& task = stages.tasks[0];
      const int steps = uniform(task.steps);
      if (steps == TaskNotes::kNoMoreTasks) return;
      fence_async();
      const RowPair rows(call_, task, stages.rows[0] + 16 * (consumer_warp() % 4));
      Base2Softmax softmax[2];
      Sums sums = {};
      int32_t first_key = task.first_key;
#pragma unroll 1
      for (const uint32_t end = step_ + steps; step_ != end; ++step_) {
        if constexpr (kIsFirst) {
          weigh_and_add(rows, first_key, softmax, sums);
        } else {
          add_as_weighed(sums);
        }
        first_key += kLatentKeys;
      }
      share(softmax, turn);
#pragma unroll
      for (int i = 0; i < kSumsOfWarpgroup; ++i) {
        rows.write_sums<T, kSumsWidth>(sums[i], softmax, first_column(i));
      }
      if (kIsFirst) rows.write_softmax(softmax);
      stages.turns.release(turn);
    }
  }

 private:
  using Sums = WgmmaSums[kSumsOfWarpgroup];

  __device__ static int thread() { return threadIdx.x % kWarpgroupThreads; }
  __device__ static constexpr int first_column(int i) {
    return (kIsFirst ? 0 : kLatentWidth / 2) + i * kSumsWidth;
  }
  __device__ Latents& latents() const { return shared_.latents[step_ % kStages]; }
  __device__ char* shared_weights() const { return latents().slices[Latents::kSlices - 1]; }

  __device__ __forceinline__ void weigh_and_add(const RowPair& rows, int32_t first_key,
                                                Base2Softmax (&softmax)[2], Sums& sums) {
    shared_.latent_stages.turns.wait_until_full(step_);
    const uint32_t missing = shared_.latent_stages.missing[step_ % kStages];
    const uint64_t queries = shared_.queries[0].rows_from(0), keys = latents().rows_from(0);
    WgmmaSums scores;
    wgmma_begin();
#pragma unroll
    for (int k16 = 0; k16 < kLatentKeyWidth / 16; ++k16) {
      // The rotary channels go first, so that every warp is soon done with them.
      const uint32_t offset =
          Latents::channels_offset((k16 + kLatentWidth / 16) % (kLatentKeyWidth / 16));
      wgmma<T, kLatentKeys>(scores, queries + offset, keys + offset, /*adds=*/k16 > 0);
    }
    wgmma_commit();
    wgmma_wait<0>();
    pin_sums<kLatentKeys>(scores);
    rows.hide_keys<kLatentKeys>(scores, first_key, uniform(missing));
    float factors[2];
    rows.weigh<kLatentKeys>(scores, softmax, factors);
    uint32_t weights[kLatentKeys / 16][4];
    round_weights<T, kLatentKeys>(scores, weights);

    constexpr int kScoredBarrier = 1;
    wait_at_named_barrier<kWarpgroupThreads>(kScoredBarrier);
    const int row = 16 * (consumer_warp() % 4) + lane() % 16;
#pragma unroll
    for (int k16 = 0; k16 < kLatentKeys / 16; ++k16) {
      store_matrices(shared_weights() + swizzled_place(row, 2 * k16 + lane() / 16), weights[k16]);
    }
    shared_.factors[step_ % kStages][thread()] = {factors[0], factors[1]};
    fence_async();
    shared_.weighed[step_ % kStages].arrive();
    add_values(sums, factors, [&](int k16) -> const uint32_t (&)[4] { return weights[k16]; });
  }

  __device__ __forceinline__ void add_as_weighed(Sums& sums) {
    shared_.latent_stages.turns.wait_until_full(step_);
    shared_.weighed[step_ % kStages].wait(step_ / kStages % 2);
    const float2 factors = shared_.factors[step_ % kStages][thread()];
    const uint64_t weights = swizzled_rows(shared_weights());
    add_values(sums, {factors.x, factors.y},
               [&](int k16) { return weights + Latents::channels_offset(k16); });
  }

  template <class WeightsAt>
  __device__ __forceinline__ void add_values(Sums& sums, const float (&factors)[2],
                                             WeightsAt weights_at) {
    if (has_a_peak_risen(factors)) {
#pragma unroll
      for (WgmmaSums& each : sums) rescale<kSumsWidth>(each, factors);
    }
#pragma unroll
    for (WgmmaSums& each : sums) pin_sums<kSumsWidth>(each);
    wgmma_begin();
#pragma unroll
    for (int i = 0; i < kSumsOfWarpgroup; ++i) {
      const uint64_t values = latents().slices_from(first_column(i) / kBoxChannels);
#pragma unroll
      for (int k16 = 0; k16 < kLatentKeys / 16; ++k16) {
        wgmma<T, kSumsWidth, /*kTransposed=*/true>(sums[i], weights_at(k16),
                                                   values + Latents::rows_offset(k16));
      }
    }
    wgmma_commit();
    wgmma_wait<0>();
#pragma unroll
    for (WgmmaSums& each : sums) pin_sums<kSumsWidth>(each);
    shared_.latent_stages.turns.release(step_);
  }

  __device__ void share(Base2Softmax (&softmax)[2], uint32_t turn) {
    if constexpr (kIsFirst) {
      for (int half = 0; half < 2; ++half) {
        softmax[half].gather_total();
        shared_.softmax[thread()][half] = softmax[half];
      }
      shared_.finished.arrive();
    } else {
      shared_.finished.wait(turn % 2);
      for (int half = 0; half < 2; ++half) softmax[half] = shared_.softmax[thread()][half];
    }
  }

  const AttentionLaunch& call_;
  Shared& shared_;
  uint32_t step_ = 0;  // runs on from one task to the next
};

template <class T>
__global__ __launch_bounds__(kWgmmaThreads,
                             1) void attend_latents(const __grid_constant__ AttentionLaunch call,
                                                    const __grid_constant__ CacheMaps maps) {
  auto& shared = *reinterpret_cast<Shared*>(swizzle_aligned_shared());
  if (threadIdx.x == 0) {
    shared.query_stages.init(kConsumerWarps);
    shared.latent_stages.init(kConsumerWarps);
    for (Barrier& weighed : shared.weighed) weighed.init(kWarpgroupThreads);
    shared.finished.init(kWarpgroupThreads);
    fence_async();
    prefetch_tensor_map(&maps.keys);
  }
  __syncthreads();
  if (threadIdx.x < kProducerThreads) {
    release_registers<kProducerRegisters>();
    if (producer_warp() == kKeyWarp) {
      shared.latent_stages.produce<T, /*kHasValues=*/true>(call, call.attention.keys, maps.keys,
                                                           maps.box_keys, shared.latents);
    } else if (producer_warp() >= kFirstQueryWarp) {
      shared.query_stages.produce<T, kLatentKeys>(call, shared.queries);
    }
  } else {
    claim_registers<kConsumerRegisters>();
    begin_kernel();
    if (uniform_warp() / 4 == 1) {
      Consumer<T, /*kIsFirst=*/true>(call, shared).run();
    } else {
      Consumer<T, /*kIsFirst=*/false>(call, shared).run();
    }
  }
}

}  // namespace

void attend_latent(const AttentionLaunch& call, const Context& context) {
  with_half_type(call.attention.dtype, [&](auto type) {
    using T = decltype(type);
    launch_wgmma_attention<Shared>(attend_latents<T>, kWgmmaThreads, kLatentKeys, call, context);
    merge_parts<T>(call, context);
  });
}

}  // namespace opyard::nvidia
