// The second kernel of attention whose keys were split: it merges each row's parts.
#pragma once

#include "platforms/simt/attention/results.h"

namespace opyard::OPYARD_TARGET {

constexpr int kCellWidth = 4, kPartsInFlight = 8, kMostTeams = 16;

// Neighbouring numbers of a row, summed over some of its parts.
struct alignas(16) Cell {
  float values[kCellWidth];
};

struct MergedCell {
  Cell sums;
  Softmax softmax;

  // Adds kCount parts. `softmax_of(i)` and `cell_of(i)` give part i.
  template <int kCount, class SoftmaxOf, class CellOf>
  __device__ void add(SoftmaxOf softmax_of, CellOf cell_of) {
    float peak = -INFINITY;
#pragma unroll
    for (int i = 0; i < kCount; ++i) peak = fmaxf(peak, softmax_of(i).peak);
    const float factor = softmax.raise_peak(peak);
    for (float& sum : sums.values) sum *= factor;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float weight = softmax.weight(softmax_of(i).peak);
      softmax.total += weight * softmax_of(i).total;
      for (int j = 0; j < kCellWidth; ++j) sums.values[j] += weight * cell_of(i).values[j];
    }
  }
};

// A block takes a few cells. If there are many parts, its threads form teams, and each team adds up
// some of the parts.
struct MergeGrid {
  uint32_t cells;
  int teams = 1;
  Divisor by_team_threads, by_row_cells, by_heads;

  explicit MergeGrid(const AttentionLaunch& call)
      : cells(call.attention.sizes.rows() * call.attention.out.width / kCellWidth),
        by_row_cells(call.attention.out.width / kCellWidth),
        by_heads(call.attention.sizes.kv_heads * call.attention.sizes.group) {
    while (teams < kMostTeams && teams * kPartsInFlight < call.grid.parts) teams *= 2;
    by_team_threads = Divisor(kThreads / teams);
  }
};

template <class T>
static __global__ void merge_cells(const AttentionLaunch call, const MergeGrid grid) {
  __shared__ MergedCell of_thread[kThreads];
  const int team_threads = kThreads / grid.teams, team = grid.by_team_threads.quotient(threadIdx.x);
  const uint32_t at = blockIdx.x * team_threads + grid.by_team_threads.remainder(threadIdx.x);
  const uint32_t number = grid.by_row_cells.quotient(at < grid.cells ? at : 0);
  const int column = grid.by_row_cells.remainder(at) * kCellWidth, most_parts = call.grid.parts;
  const QueryRow row{grid.by_heads.quotient(number), grid.by_heads.remainder(number)};
  const Softmax* of_part = call.partial.softmax + int64_t{number} * most_parts;
  const float* sums = call.partial_row(0, row) + column;
  begin_kernel();

  // Unused parts are loaded and then ignored, so that no load waits for their count.
  const int parts = call.partial.used_parts[number];
  MergedCell merged{{}, {-INFINITY, 0}};
  int first = team * kPartsInFlight;
  do {
    Softmax loaded[kPartsInFlight];
    Cell cells[kPartsInFlight];
#pragma unroll
    for (int i = 0; i < kPartsInFlight; ++i) {
      if (first + i >= most_parts) continue;
      loaded[i] = of_part[first + i];
      cells[i] = *reinterpret_cast<const Cell*>(sums + (first + i) * call.attention.out.width);
    }
#pragma unroll
    for (int i = 0; i < kPartsInFlight; ++i) {
      if (first + i < parts && first + i < most_parts) continue;
      loaded[i] = {-INFINITY, 0};
      cells[i] = {};
    }
    merged.add<kPartsInFlight>([&](int i) { return loaded[i]; }, [&](int i) { return cells[i]; });
    first += grid.teams * kPartsInFlight;
  } while (first < most_parts);

  if (grid.teams > 1) {
    of_thread[threadIdx.x] = merged;
    __syncthreads();
    for (int other = 1; other < grid.teams && team == 0; ++other) {
      const MergedCell theirs = of_thread[other * team_threads + threadIdx.x];
      merged.add<1>([&](int) { return theirs.softmax; }, [&](int) { return theirs.sums; });
    }
  }
  if (team != 0 || at >= grid.cells) return;
  const float normalizer = inverse_or_zero(merged.softmax.total);
  for (float& sum : merged.sums.values) sum *= normalizer;
  call.write_final_out<T>(row, column, merged.sums.values);
  if (column == 0) call.write_final_lse(row, merged.softmax.lse());
}

template <class T>
static void merge_parts(const AttentionLaunch& call, const Context& context) {
  if (call.grid.parts == 1) return;
  const MergeGrid grid(call);
  launch(merge_cells<T>, ceil_div(grid.cells, kThreads / grid.teams), kThreads, context, call,
         grid);
}

// Launches a kernel on all the tasks, and then merges what it left.
template <class T, class Threads>
static void launch_attention(void (*kernel)(AttentionLaunch), Threads threads,
                             const AttentionLaunch& call, const Context& context) {
  launch(kernel, blocks_for(call.grid.tasks), threads, context, call);
  merge_parts<T>(call, context);
}

}  // namespace opyard::OPYARD_TARGET
