// `sample` on Hopper. A cluster of blocks takes a row, and each block keeps its share of the logits
// in shared memory, since a draw passes over them several times.

#include "platforms/nvidia/sampling/cluster_sampling.h"

#include "platforms/nvidia/ptx_hopper.h"
#include "platforms/simt/sampling.h"

namespace opyard::nvidia {
namespace {

// An H100 has room for 32 clusters of seven such blocks at once, but not of eight.
constexpr int kBlocks = 7, kBlockThreads = 512;
constexpr int kBlockWarps = kBlockThreads / kWarpSize, kClusterWarps = kBlocks * kBlockWarps;
constexpr int kRunBits = 8, kRuns = 1 << kRunBits;  // the bins of top-k's histogram

// A thread takes four neighbouring logits (a "four") at a time.
constexpr int kStride = 4 * kBlockThreads;
// A thread keeps this many fours in shared memory, which still lets two blocks fit on a
// multiprocessor. Any further logits are read again at every pass.
constexpr int kKeptFours = 11, kMostKeptLogits = kKeptFours * kStride;

// In an exchange, each block sends something to all the blocks, and waits for what they send. The
// buffers are doubled, because a slow block may still be reading the previous exchange.
struct Exchanges {
  float4 of_warp[2][kClusterWarps];
  int4 of_block[2][kBlocks][kRuns / 4];
  Barrier received[2];
  alignas(16) int counts[kRuns], all_counts[kRuns];
};

// Like LogitRow, but searched by a cluster of blocks.
template <class T>
class ClusterRow {
 public:
  __device__ ClusterRow(const T* logits, int size, int share, Exchanges& exchanges)
      : size(size),
        logits_(logits),
        first_(block_in_cluster() * share + 4 * threadIdx.x),
        end_(min(size, (block_in_cluster() + 1) * share)),
        kept_(&dynamic_shared<float4>() + threadIdx.x),
        exchanges_(exchanges) {
    // Aligned float32 logits, which are the usual ones, need not pass through the registers.
    const bool can_copy = std::is_same_v<T, float> && reinterpret_cast<uintptr_t>(logits) % 16 == 0;
#pragma unroll 1
    for (int i = 0, at = first_; i < kKeptFours && at < end_; ++i, at += kStride) {
      if (can_copy && at + 4 <= size) {
        copy_async(&kept_[i * kBlockThreads], logits + at);
      } else {
        kept_[i * kBlockThreads] = load_four(at);
      }
    }
    wait_for_all_copies();
#pragma unroll
    for (int i = 0; i < kKeptFours; ++i) {
      largest_kept_[i] = first_ + i * kStride < end_ ? largest_of(kept_[i * kBlockThreads]) : NAN;
    }
  }

  __device__ Leader my_largest() const {
    // Finds the four with the largest logit first, and then the token within it.
    Leader best{-INFINITY, 0};
#pragma unroll
    for (int i = 0, at = first_; i < kKeptFours; ++i, at += kStride) {
      best.offer(largest_kept_[i], at);
    }
#pragma unroll 1
    for (int at = first_ + kMostKeptLogits; at < end_; at += kStride) {
      best.offer(largest_of(load_four(at)), at);
    }
    if (best.score == -INFINITY) return best;
    const int i = (best.token - first_) / kStride;
    const float4 four = i < kKeptFours ? kept_[i * kBlockThreads] : load_four(best.token);
    const uint32_t at = best.token;
#pragma unroll
    for (int j = 3; j >= 0; --j) {
      if ((&four.x)[j] == best.score) best.token = at + j;
    }
    return best;
  }

  template <class Visit>
  __device__ void for_mine_from(float floor, Visit visit) const {
    uint32_t left = 0;  // a bit for each kept four that reaches the floor
#pragma unroll
    for (int i = 0; i < kKeptFours; ++i) left |= largest_kept_[i] >= floor ? 1 << i : 0;
    int past_kept = first_ + kMostKeptLogits;
#pragma unroll 1
    for (; left != 0 || past_kept < end_; left &= left - 1) {
      const int kept = __ffs(left) - 1, at = left != 0 ? first_ + kept * kStride : past_kept;
      const float4 four = left != 0 ? kept_[kept * kBlockThreads] : load_four(at);
      if (left == 0) past_kept += kStride;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if ((&four.x)[i] >= floor) visit((&four.x)[i], at + i);
      }
    }
  }

  __device__ float logit_of(uint32_t token) const { return to_float(logits_[token]); }

  __device__ Leader best_of(const Leader& mine) {
    // The second word is inverted, so that the first token wins a tie.
    const auto best_of_warp = [](uint2 entry) {
      const uint32_t score = warp_max(entry.x);
      return uint2{score, warp_max(entry.x == score ? entry.y : 0)};
    };
    uint2 best{};
    least_of_warps_ = UINT32_MAX;
    exchange(best_of_warp({ordered(mine.score), ~mine.token}), [&](uint2 other) {
      if (other.x > best.x || (other.x == best.x && other.y > best.y)) best = other;
      least_of_warps_ = min(least_of_warps_, other.x);
    });
    best = best_of_warp(best);
    return {from_ordered(best.x), ~best.y};
  }

  __device__ float sum_of(float mine) {
    float sum = 0;
    exchange({__float_as_uint(warp_sum(mine))},
             [&](uint2 other) { sum += __uint_as_float(other.x); });
    return warp_sum(sum);
  }

  // A radix select, as in LogitRow. It must directly follow the `best_of` that finds the largest
  // logit, which sets `least_of_warps_`. The counts are integers, so the order of the atomics
  // changes nothing.
  __device__ float floor_of_top(int k, float floor, float ceiling) {
    uint32_t low = ordered(floor), high = ordered(ceiling);
    // Every warp has a logit of at least this, so the k-th largest is no smaller. Most logits then
    // need not be counted.
    if (k <= kClusterWarps) low = max(low, __reduce_min_sync(~0u, least_of_warps_));
    while (low < high) {
      const int shift = max(32 - __clz(high - low) - kRunBits, 0);
      if (threadIdx.x < kRuns) exchanges_.counts[threadIdx.x] = 0;
      __syncthreads();
      for_mine_from(from_ordered(low), [&](float logit, int) {
        const uint32_t above_low = ordered(logit) - low;
        if (above_low <= high - low) atomicAdd(&exchanges_.counts[above_low >> shift], 1);
      });
      __syncthreads();
      add_up_counts();
      const auto [run, above] = run_with(k);
      k -= above;
      low += uint32_t(run) << shift;
      if (exchanges_.all_counts[run] <= k) break;  // the whole bin is kept
      high = lesser(high, int64_t{low} + (1 << shift) - 1);
    }
    return from_ordered(low);
  }

  const int size;

 private:
  __device__ static float largest_of(float4 four) {
    return fmaxf(fmaxf(four.x, four.y), fmaxf(four.z, four.w));
  }

  // Logits past the end are NaN, which no floor keeps.
  __device__ float4 load_four(int at) const {
    struct alignas(4 * sizeof(T)) Four {
      T values[4];
    };
    const T* from = logits_ + at;
    float4 four;
    if (at + 4 <= size && reinterpret_cast<uintptr_t>(from) % sizeof(Four) == 0) {
      const Four loaded = *reinterpret_cast<const Four*>(from);
      for (int i = 0; i < 4; ++i) (&four.x)[i] = to_float(loaded.values[i]);
    } else {
      for (int i = 0; i < 4; ++i) (&four.x)[i] = at + i < size ? to_float(from[i]) : NAN;
    }
    return four;
  }

  __device__ void wait_for_exchange(uint32_t bytes) {
    Barrier& received = exchanges_.received[number_ % 2];
    if (threadIdx.x == 0) received.arrive_and_expect(bytes);
    received.wait(number_++ / 2 % 2);
  }

  // Sends this warp's entry to every block. The warp's lanes then share out the visits to the
  // entries of all the cluster's warps.
  template <class Visit>
  __device__ void exchange(uint2 entry, Visit visit) {
    float4* all = exchanges_.of_warp[number_ % 2];
    const int warp = block_in_cluster() * kBlockWarps + threadIdx.x / kWarpSize;
    if (lane() < kBlocks) {
      const float4 bits{__uint_as_float(entry.x), __uint_as_float(entry.y)};
      exchanges_.received[number_ % 2].send(lane(), all + warp, bits);
    }
    wait_for_exchange(kClusterWarps * sizeof(float4));
    for (int i = lane(); i < kClusterWarps; i += kWarpSize) {
      visit({__float_as_uint(all[i].x), __float_as_uint(all[i].y)});
    }
  }

  __device__ void add_up_counts() {
    auto& of_block = exchanges_.of_block[number_ % 2];
    const int block = threadIdx.x / (kRuns / 4), four = threadIdx.x % (kRuns / 4);
    if (block < kBlocks) {
      exchanges_.received[number_ % 2].send(
          block, reinterpret_cast<float4*>(&of_block[block_in_cluster()][four]),
          reinterpret_cast<const float4*>(exchanges_.counts)[four]);
    }
    wait_for_exchange(sizeof of_block);
    if (threadIdx.x < kRuns) {
      int total = 0;
      for (const auto& counts : of_block)
        total += reinterpret_cast<const int*>(counts)[threadIdx.x];
      exchanges_.all_counts[threadIdx.x] = total;
    }
    __syncthreads();
  }

  // Returns the bin that holds the k-th largest logit (or else the lowest bin), and the number of
  // logits in higher bins. Each warp finds it for itself, and its first lane has the highest bins.
  __device__ int2 run_with(int k) const {
    constexpr int kLaneRuns = kRuns / kWarpSize;
    const int* counts = exchanges_.all_counts;
    int run = kRuns - 1 - lane() * kLaneRuns, mine = 0;
    for (int i = 0; i < kLaneRuns; ++i) mine += counts[run - i];
    int down_to_mine = mine;
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const int earlier = __shfl_up_sync(~0u, down_to_mine, distance);
      if (lane() >= distance) down_to_mine += earlier;
    }
    int above = down_to_mine - mine;
    for (int i = 1; i < kLaneRuns && above + counts[run] < k; ++i) above += counts[run--];
    const int holder = __ffs(__ballot_sync(~0u, down_to_mine >= k || lane() == kWarpSize - 1)) - 1;
    return {__shfl_sync(~0u, run, holder), __shfl_sync(~0u, above, holder)};
  }

  const T* const logits_;
  const int first_, end_;
  float4* const kept_;              // a thread reads only what it wrote
  float largest_kept_[kKeptFours];  // of each four
  Exchanges& exchanges_;
  uint32_t number_ = 0;      // of the next exchange
  uint32_t least_of_warps_;  // the lowest of the warps' scores that this lane saw in `best_of`
};

template <class T>
__global__ __launch_bounds__(kBlockThreads, 2) void sample_rows(const __grid_constant__ Sample op,
                                                                int share) {
  __shared__ Exchanges exchanges;
  if (threadIdx.x < 2) exchanges.received[threadIdx.x].init(1);
  announce_barriers_to_cluster();
  const int64_t row = blockIdx.x / kBlocks;
  wait_for_cluster();
  begin_kernel();
  const RowSettings settings(op, row);
  ClusterRow<T> logits(op.logits.row<T>(row), op.V, share, exchanges);
  const uint32_t token = choose_token(settings, logits);
  if (block_in_cluster() == 0 && threadIdx.x == 0) op.out.as<int64_t>()[row] = token;
}

}  // namespace

void sample_in_clusters(const Sample& op, const Context& context) {
  const int share = ceil_div(op.V, kBlocks * 4) * 4;
  const int kept_bytes = lesser(share, kMostKeptLogits) * sizeof(float);
  with_float_type(op.logits.dtype, [&](auto type) {
    launch(sample_rows<decltype(type)>, op.T * kBlocks, {kBlockThreads, kept_bytes, kBlocks},
           context, op, share);
  });
}

}  // namespace opyard::nvidia
