// Attention on matrix instructions. Scores and products pass through shared memory, so the softmax
// needs no knowledge of the lanes. Sixteen neighbouring threads look after each row: each has a few
// of a step's keys, and a chunk of each slice of the result.
#pragma once

#include "platforms/simt/attention/results.h"
#include "platforms/simt/matrix_tiles.h"

namespace opyard::OPYARD_TARGET {
namespace {

constexpr int kTileRows = kMatrixSide, kTileThreads = kThreads, kStepKeys = 64;
constexpr int kRowThreads = kSliceChunks, kThreadKeys = kStepKeys / kRowThreads;
constexpr int kMovedKeys = kStepKeys / kMatrixSide, kValueSlices = kMostValueWidth / kSliceWidth;

template <class T>
struct SharedStep {
  SharedMatrix<T, kTileRows> queries;
  SharedMatrix<T, kStepKeys> cached;    // keys, and then values
  SharedMatrix<float, kTileRows> sums;  // scores, and then products
  // Each weight is stored rounded, along with its rounding error, so that little precision is lost.
  SharedMatrix<T, kTileRows, kStepKeys> weights, remainders;
  bool exists[kStepKeys];
};

// A thread's share of a slice of keys or values. What is left out is 0.
template <class T>
struct CachedChunks {
  Loading<T> chunks[kMovedKeys] = {};

  __device__ CachedChunks(const PagedHeads& cache, const Slot (&slots)[kMovedKeys], int head,
                          int column) {
#pragma unroll
    for (int i = 0; i < kMovedKeys; ++i) {
      if (!slots[i].exists || column >= cache.width) continue;
      chunks[i] = start_aligned_load(cache.row<T>(slots[i], head) + column);
    }
  }

  __device__ void put(SharedStep<T>& shared) const {
#pragma unroll
    for (int i = 0; i < kMovedKeys; ++i) shared.cached.put(moved_row(i), moved_column(), chunks[i]);
  }
};

template <class T>
__device__ void score_keys(const Attention& a, const AttentionTask& task,
                           const Slot (&slots)[kMovedKeys], SharedStep<T>& shared) {
  const QueryRow row = task.row(moved_row(0));
  MatrixTiles<T, kTileRows, kStepKeys> scores;
  for (int first = 0; first < a.keys.width; first += kSliceWidth) {
    const int column = first + moved_column();
    const CachedChunks<T> keys(a.keys, slots, task.kv_head, column);
    Loading<T> query{};
    if (moved_row(0) < task.rows && column < a.keys.width) {
      query = start_aligned_load(a.query_at<T>(row.token, row.head, column));
    }
    if (first > 0) __syncthreads();  // the previous slice is still being read
    keys.put(shared);
    shared.queries.put(moved_row(0), moved_column(), query);
    __syncthreads();
    for (int k = 0; k < lesser(a.keys.width - first, kSliceWidth); k += kMatrixSide) {
      scores.template add_product<kMatrixSide, /*kTransposed=*/true>(shared.queries, shared.cached,
                                                                     k);
    }
  }
  scores.store(shared.sums);
#pragma unroll
  for (int i = 0; i < kMovedKeys; ++i) {
    if (moved_column() == 0) shared.exists[moved_row(i)] = slots[i].exists;
  }
  __syncthreads();
}

// `softmax` has the total of this thread's keys alone. Returns the factor for the earlier sums.
template <class T>
__device__ float weigh_keys(const Attention& a, const KeyRange& visible, int64_t first_key,
                            Softmax& softmax, SharedStep<T>& shared) {
  const int first = threadIdx.x % kRowThreads * kThreadKeys;
  float scores[kThreadKeys], peak = -INFINITY;
#pragma unroll
  for (int i = 0; i < kThreadKeys; ++i) {
    float score = *shared.sums.at(moved_row(0), first + i) * a.scale;
    if (a.softcap != 0) score = a.capped(score);
    const bool is_seen = shared.exists[first + i] && visible.holds(first_key + first + i);
    scores[i] = is_seen ? score : -INFINITY;
    peak = fmaxf(peak, scores[i]);
  }
  for (int lanes = 1; lanes < kRowThreads; lanes *= 2) peak = fmaxf(peak, shuffle_xor(peak, lanes));
  const float factor = softmax.raise_peak(peak);
#pragma unroll
  for (int i = 0; i < kThreadKeys; ++i) {
    const float weight = softmax.weight(scores[i]);
    softmax.total += weight;
    const T rounded = from_float<T>(weight);
    *shared.weights.at(moved_row(0), first + i) = rounded;
    *shared.remainders.at(moved_row(0), first + i) = from_float<T>(weight - to_float(rounded));
  }
  return factor;
}

// The weighted sum of a step's values, for this thread's chunk of the slice at `first`.
template <class T>
__device__ Chunk sum_values(const Attention& a, const AttentionTask& task,
                            const Slot (&slots)[kMovedKeys], int first, SharedStep<T>& shared) {
  CachedChunks<T>(a.values, slots, task.kv_head, first + moved_column()).put(shared);
  __syncthreads();
  MatrixTiles<T, kTileRows, kSliceWidth> products(/*used=*/(a.values.width - first) / kMatrixSide);
  products.template add_product<kStepKeys, /*kTransposed=*/false>(shared.weights, shared.cached);
  products.template add_product<kStepKeys, /*kTransposed=*/false>(shared.remainders, shared.cached);
  products.store(shared.sums);
  __syncthreads();
  return start_aligned_load(shared.sums.at(moved_row(0), moved_column())).read();
}

template <class T>
__global__ void __launch_bounds__(kThreads, kMatrixBlocks)
    attend_tiles(const AttentionLaunch call) {
  __shared__ SharedStep<T> shared;
  begin_kernel();
  const Attention& a = call.attention;
  const int r = moved_row(0);
  const bool leads_row = moved_column() == 0;
  for (int64_t number = blockIdx.x; number < call.grid.tasks; number += gridDim.x) {
    const AttentionTask task(a, call.grid, number);
    if (!task.has_work()) continue;
    const bool has_row = r < task.rows;
    const KeyRange visible = has_row ? task.visible_to(r) : KeyRange{};
    Softmax softmax{has_row ? task.sink_of(r) : -INFINITY, leads_row ? 1.f : 0.f};

    Chunk sums[kValueSlices] = {};
    for (int64_t first = task.keys.first; first < task.keys.end; first += kStepKeys) {
      Slot slots[kMovedKeys];
#pragma unroll
      for (int i = 0; i < kMovedKeys; ++i) slots[i] = task.slot_of(first + moved_row(i));
      score_keys(a, task, slots, shared);
      const float factor = weigh_keys(a, visible, first, softmax, shared);
#pragma unroll
      for (int slice = 0; slice < kValueSlices; ++slice) {
        if (slice * kSliceWidth >= a.values.width) continue;
        Chunk products = sum_values(a, task, slots, slice * kSliceWidth, shared);
        for (int i = 0; i < kChunk; ++i) sums[slice][i] = sums[slice][i] * factor + products[i];
      }
    }

    for (int lanes = 1; lanes < kRowThreads; lanes *= 2) {
      softmax.total += shuffle_xor(softmax.total, lanes);
    }
    if (!has_row) continue;
    const QueryRow row = task.row(r);
    if (leads_row) call.write_lse(task, row, softmax.lse());
#pragma unroll
    for (int slice = 0; slice < kValueSlices; ++slice) {
      const int column = slice * kSliceWidth + moved_column();
      if (column >= a.out.width) continue;
      for (float& sum : sums[slice].values) sum *= inverse_or_zero(softmax.total);
      call.write_out<T>(task.part, row, column, sums[slice].values);
    }
  }
}

}  // namespace
}  // namespace opyard::OPYARD_TARGET
