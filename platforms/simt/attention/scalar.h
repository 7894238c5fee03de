// Attention in float32, with no matrix instructions. At each step a block takes as many keys as it
// has threads: a thread scores one key, a warp weighs one row, and then a thread adds up its
// columns of the values.
#pragma once

#include "platforms/simt/attention/results.h"
#include "platforms/simt/chunk.h"
#include "platforms/simt/ordered.h"

namespace opyard::OPYARD_TARGET {
namespace {

constexpr int kTileRows = 8, kStepKeys = 128, kTileThreads = kStepKeys;

template <class T>
struct SharedStep {
  float queries[kTileRows][kMostKeyWidth];
  float scores[kTileRows][kStepKeys];  // and then their weights
  const T* values[kStepKeys];          // null for a key that is left out
  Softmax softmax[kTileRows];
  float factors[kTileRows];  // for the sums of the earlier steps
};

template <class T>
__device__ void start_rows(const Attention& a, const AttentionTask& task, SharedStep<T>& shared) {
  for (int r = 0; r < task.rows; ++r) {
    const QueryRow row = task.row(r);
    for (int column = threadIdx.x; column < a.keys.width; column += kStepKeys) {
      shared.queries[r][column] = to_float(*a.query_at<T>(row.token, row.head, column));
    }
  }
  if (int(threadIdx.x) < task.rows) shared.softmax[threadIdx.x] = {task.sink_of(threadIdx.x), 1};
}

template <class T>
__device__ void score_key(const Attention& a, const AttentionTask& task, int64_t key,
                          SharedStep<T>& shared) {
  const Slot slot = task.slot_of(key);
  shared.values[threadIdx.x] = slot.exists ? a.values.row<T>(slot, task.kv_head) : nullptr;
  float products[kTileRows] = {};
  for (int column = 0; slot.exists && column < a.keys.width; column += kChunk) {
    Chunk chunk = load(a.keys.row<T>(slot, task.kv_head) + column, kChunk);
#pragma unroll
    for (int r = 0; r < kTileRows; ++r) {
      if (r >= task.rows) break;
      for (int i = 0; i < kChunk; ++i) products[r] += shared.queries[r][column + i] * chunk[i];
    }
  }
#pragma unroll
  for (int r = 0; r < kTileRows; ++r) {
    if (r >= task.rows) break;
    float score = products[r] * a.scale;
    if (a.softcap != 0) score = a.capped(score);
    const bool visible = slot.exists && task.visible_to(r).holds(key);
    shared.scores[r][threadIdx.x] = visible ? score : -INFINITY;
  }
}

template <class T>
__device__ void weigh_rows(int rows, SharedStep<T>& shared) {
  const int lane = threadIdx.x % kWarpSize;
  for (int r = threadIdx.x / kWarpSize; r < rows; r += kStepKeys / kWarpSize) {
    float* scores = shared.scores[r];
    Softmax softmax{};
    if (lane == 0) softmax = shared.softmax[r];
    float peak = lane == 0 ? softmax.peak : -INFINITY;
    for (int k = lane; k < kStepKeys; k += kWarpSize) peak = fmaxf(peak, scores[k]);
    const Softmax step{warp_peak(peak), 0};
    float total = 0;
    for (int k = lane; k < kStepKeys; k += kWarpSize) {
      scores[k] = step.weight(scores[k]);
      total += scores[k];
    }
    total = warp_sum(total);
    if (lane != 0) continue;
    shared.factors[r] = softmax.raise_peak(step.peak);
    softmax.total += total;
    shared.softmax[r] = softmax;
  }
}

template <class T>
__device__ void add_values(int rows, int keys, int column, const SharedStep<T>& shared,
                           float (&sums)[kTileRows]) {
#pragma unroll
  for (int r = 0; r < kTileRows; ++r) {
    if (r < rows) sums[r] *= shared.factors[r];
  }
  for (int k = 0; k < keys; ++k) {
    if (!shared.values[k]) continue;
    const float value = to_float(shared.values[k][column]);
#pragma unroll
    for (int r = 0; r < kTileRows; ++r) {
      if (r < rows) sums[r] += shared.scores[r][k] * value;
    }
  }
}

template <class T>
__global__ void attend_tiles(const AttentionLaunch call) {
  constexpr int kColumns = kMostValueWidth / kStepKeys;  // of a thread
  __shared__ SharedStep<T> shared;
  begin_kernel();
  const Attention& a = call.attention;
  const int64_t tasks = call.grid.tasks;
  for (int64_t number = blockIdx.x; number < tasks; number += gridDim.x) {
    const AttentionTask task(a, call.grid, number);
    if (!task.has_work()) continue;
    __syncthreads();  // the previous task's results are still being read
    start_rows(a, task, shared);
    __syncthreads();

    float sums[kColumns][kTileRows] = {};
    for (int64_t first = task.keys.first; first < task.keys.end; first += kStepKeys) {
      score_key(a, task, first + threadIdx.x, shared);
      __syncthreads();
      weigh_rows(task.rows, shared);
      __syncthreads();
      const int keys = lesser(task.keys.end - first, kStepKeys);
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        const int column = i * kStepKeys + threadIdx.x;
        if (column < a.out.width) add_values(task.rows, keys, column, shared, sums[i]);
      }
      __syncthreads();
    }

#pragma unroll
    for (int r = 0; r < kTileRows; ++r) {
      if (r >= task.rows) break;
      const QueryRow row = task.row(r);
      const Softmax softmax = shared.softmax[r];
      if (threadIdx.x == 0) call.write_lse(task, row, softmax.lse());
#pragma unroll
      for (int i = 0; i < kColumns; ++i) {
        const int column = i * kStepKeys + threadIdx.x;
        const float result[] = {sums[i][r] * inverse_or_zero(softmax.total)};
        if (column < a.out.width) call.write_out<T>(task.part, row, column, result);
      }
    }
  }
}

}  // namespace
}  // namespace opyard::OPYARD_TARGET
