// A row of logits that one block searches, with no sort and no atomics.
#pragma once

#include "platforms/simt/chunk.h"
#include "platforms/simt/ordered.h"

namespace opyard::OPYARD_TARGET {

// The token with the largest score. Of equal scores, the first wins.
struct Leader {
  float score;
  uint32_t token;

  // A thread meets its tokens in rising order.
  __device__ void offer(float other_score, uint32_t other_token) {
    if (other_score > score) *this = {other_score, other_token};
  }

  // Every thread must call it, and every thread gets the block's.
  __device__ Leader of_block() const {
    constexpr int kTeams = 16;
    __shared__ Leader of_thread[kThreads], of_team[kTeams];
    of_thread[threadIdx.x] = *this;
    __syncthreads();
    if (threadIdx.x < kTeams) {
      of_team[threadIdx.x] = best_of(of_thread + threadIdx.x, kThreads / kTeams, kTeams);
    }
    __syncthreads();
    return best_of(of_team, kTeams, 1);
  }

  __device__ static Leader best_of(const Leader* leaders, int count, int stride) {
    Leader best = leaders[0];
    for (int i = 1; i < count; ++i) {
      const Leader other = leaders[i * stride];
      const bool wins_tie = other.score == best.score && other.token < best.token;
      if (other.score > best.score || wins_tie) best = other;
    }
    return best;
  }
};

template <class T>
struct LogitRow {
  const T* logits;
  int size;

  // Calls `visit(logit, token)` for this thread's tokens whose logits are at least `floor`, which
  // no NaN is.
  template <class Visit>
  __device__ void for_mine_from(float floor, Visit visit) const {
    constexpr int kLoads = 4;  // that are in flight together
    constexpr int kStride = kThreads * kChunk;
    for (int first = threadIdx.x * kChunk; first < size; first += kLoads * kStride) {
      Loading<T> loads[kLoads];
#pragma unroll
      for (int j = 0; j < kLoads; ++j) {
        const int at = first + j * kStride;
        if (at < size) loads[j] = start_load(logits + at, size - at);
      }
#pragma unroll
      for (int j = 0; j < kLoads; ++j) {
        const int at = first + j * kStride;
        if (at >= size) break;
        Chunk chunk = loads[j].read();
#pragma unroll
        for (int i = 0; i < kChunk; ++i) {
          if (at + i < size && chunk[i] >= floor) visit(chunk[i], at + i);
        }
      }
    }
  }

  __device__ Leader my_largest() const {
    Leader leader{-INFINITY, 0};
    for_mine_from(-INFINITY, [&](float logit, int token) { leader.offer(logit, token); });
    return leader;
  }

  __device__ float logit_of(uint32_t token) const { return to_float(logits[token]); }

  // Every thread must call these two, and every thread gets the same result.
  __device__ static Leader best_of(const Leader& mine) { return mine.of_block(); }
  __device__ static float sum_of(float mine) { return block_sum(mine); }

  // Raises `floor` until the logits from it on are those with fewer than `k` larger ones. None is
  // above `ceiling`. Each pass counts the logits in 16 equal runs of the floats that are left, and
  // goes on with the run that holds the k-th.
  __device__ float floor_of_top(int k, float floor, float ceiling) const {
    constexpr int kRuns = 16;
    __shared__ int counts[kRuns][kThreads + 1];  // of each thread, and last their total
    uint32_t low = ordered(floor), high = ordered(ceiling);
    while (low < high) {
      int shift = 0;
      while ((high - low) >> shift >= kRuns) ++shift;
      for (int run = 0; run < kRuns; ++run) counts[run][threadIdx.x] = 0;
      for_mine_from(from_ordered(low), [&](float logit, int) {
        const uint32_t above_low = ordered(logit) - low;
        if (above_low <= high - low) ++counts[above_low >> shift][threadIdx.x];
      });
      __syncthreads();
      if (threadIdx.x < kRuns) {
        int total = 0;
        for (int thread = 0; thread < kThreads; ++thread) total += counts[threadIdx.x][thread];
        counts[threadIdx.x][kThreads] = total;
      }
      __syncthreads();

      int run = (high - low) >> shift;
      for (; run > 0 && counts[run][kThreads] < k; --run) k -= counts[run][kThreads];
      low += uint32_t(run) << shift;
      if (counts[run][kThreads] <= k) break;  // the whole run stays
      high = lesser(high, int64_t{low} + (1 << shift) - 1);
    }
    return from_ordered(low);
  }
};

}  // namespace opyard::OPYARD_TARGET
