// A stable counting sort of routes by expert, without atomics. A thread block takes a segment of
// kSegment routes, and goes through the experts in windows of kThreads.
//
//   count    counts each expert's routes in each segment, and fills the plan with padding
//   scan     turns each expert's counts into running sums; with few segments, `scatter` does that
//   scatter  lays the experts' padded runs end to end, and writes the segment's routes into them
//
// A single segment needs only the last launch.
#pragma once

#include "ops/common/routes.h"
#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET {

// The routes, sorted by expert and cut into blocks of one size. A block belongs to one expert.
struct Plan {
  int32_t* sorted;         // padded with the number of routes
  int32_t* block_experts;  // -1 for a block that is not used
  int32_t* total;          // the entries of `sorted` that the used blocks cover
  int64_t sorted_size, blocks;
  // If this is not 0, an expert's routes are spread evenly over its blocks, in multiples of this.
  // It must divide the block size.
  int32_t grain = 0;

  static Plan take(Workspace& workspace, int64_t blocks, int64_t block_size) {
    return {workspace.take<int32_t>(blocks * block_size), workspace.take<int32_t>(blocks),
            workspace.take<int32_t>(1), blocks * block_size, blocks};
  }
};

// Enough blocks for any routing. At worst, each expert's last block holds just one route.
constexpr int64_t most_blocks(int64_t routes, int64_t experts, int64_t block_size) {
  return (routes + lesser(routes, experts) * (block_size - 1)) / block_size;
}

// Like `expert_of`, for kCount routes that are `step` apart, with their loads in flight together. A
// route past the last gets -1.
template <int kCount>
__device__ void experts_of(int64_t first, int step, int64_t routes, const Tensor& topk_ids,
                           const Tensor& expert_map, int64_t experts, int32_t (&found)[kCount]) {
  const auto load = [&](const auto* all, auto* ids) {
    for (int i = 0; i < kCount; ++i) {
      ids[i] = first + i * step < routes ? all[first + i * step] : -1;
    }
  };
  if (topk_ids.dtype == DType::int64) {
    int64_t ids[kCount];
    load(topk_ids.as<int64_t>(), ids);
    for (int i = 0; i < kCount; ++i) found[i] = ids[i] == int32_t(ids[i]) ? ids[i] : -1;
  } else {
    load(topk_ids.as<int32_t>(), found);
  }
  if (expert_map.present) {
    for (int32_t& id : found) {
      id = 0 <= id && id < expert_map.shape[0] ? expert_map.as<int32_t>()[id] : -1;
    }
  }
  for (int32_t& id : found) id = uint32_t(id) < experts ? id : -1;
}

struct Scan {
  int32_t before, total;  // the sum of the earlier threads' values, and of all
};

__device__ inline Scan block_scan(int32_t value) {
  __shared__ int32_t of_warp[kWarps];
  Scan scan{0, 0};
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const int32_t other = shuffle_xor(value, distance);
    if (threadIdx.x & distance) scan.before += other;
    value += other;
  }
  const int warp = threadIdx.x / kWarpSize;
  __syncthreads();  // an earlier call may still be reading
  if (threadIdx.x % kWarpSize == 0) of_warp[warp] = value;
  __syncthreads();
  for (int other = 0; other < kWarps; ++other) {
    scan.before += other < warp ? of_warp[other] : 0;
    scan.total += of_warp[other];
  }
  return scan;
}

struct RouteSort {
  // A thread takes one route of its segment at each turn.
  static constexpr int kTurns = 2, kSegment = kTurns * kThreads, kFewSegments = 16;

  Tensor topk_ids, expert_map;
  int64_t experts, block_size, routes, segments;
  int32_t *counts, *sizes;  // [segments][experts], [experts]
  Plan plan{};

  RouteSort(const Tensor& topk_ids, const Tensor& expert_map, int64_t experts, int64_t block_size,
            Workspace& workspace)
      : topk_ids(topk_ids),
        expert_map(expert_map),
        experts(experts),
        block_size(block_size),
        routes(topk_ids.count()),
        segments(ceil_div(routes, kSegment)),
        counts(workspace.take<int32_t>(segments * experts)),
        sizes(workspace.take<int32_t>(experts)) {
    require_index_type(topk_ids.dtype);
  }

  void run(const Plan&, const Context&) const;

  // One of a thread's routes: its expert's place in the window, or kThreads if it is elsewhere, and
  // how many of that expert's routes come earlier in the segment.
  struct Rank {
    int place, earlier;
  };

  // Calls `visit(expert, count, ranks)` for each window, with this thread's expert and how many of
  // the segment's routes go there.
  template <class Visit>
  __device__ void tally(int64_t segment, Visit visit) const {
    // A row is for the routes that one warp takes at one turn, and a column for one expert.
    __shared__ uint16_t table[kTurns * kWarps][kThreads];

    const auto for_turns = [&](auto body) {
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        const int row = turn * kWarps + threadIdx.x / kWarpSize;
        if (segment * kSegment + turn * kThreads < routes) body(turn, row);
      }
    };
    int32_t mine[kTurns];
    experts_of(segment * kSegment + threadIdx.x, kThreads, routes, topk_ids, expert_map, experts,
               mine);
    for (int64_t first = 0; first < experts; first += kThreads) {
      Rank ranks[kTurns];
      for (Rank& rank : ranks) rank = {kThreads, 0};
      __syncthreads();
      for (auto& row : table) row[threadIdx.x] = 0;
      __syncthreads();
      for_turns([&](int turn, int row) {
        const int place = lesser(uint32_t(mine[turn]) - uint32_t(first), kThreads);
        const auto [earlier, alike] = warp_matches(place);
        if (place < kThreads && earlier == 0) table[row][place] = alike;
        ranks[turn] = {place, earlier};
      });
      __syncthreads();
      // Each count in the table becomes the sum of those above it.
      int count = 0;
      for (auto& row : table) {
        const int in_row = row[threadIdx.x];
        row[threadIdx.x] = count;
        count += in_row;
      }
      __syncthreads();
      for_turns([&](int turn, int row) {
        if (ranks[turn].place < kThreads) ranks[turn].earlier += table[row][ranks[turn].place];
      });
      visit(first + threadIdx.x, count, ranks);
    }
  }

  __device__ void pad() const {
    for (int64_t at = first_thread(); at < plan.sorted_size; at += all_threads()) {
      plan.sorted[at] = routes;
    }
    for (int64_t at = first_thread(); at < plan.blocks; at += all_threads()) {
      plan.block_experts[at] = -1;
    }
    if (first_thread() == 0) *plan.total = 0;
  }

  __device__ void count() const {
    pad();
    for (int64_t segment = blockIdx.x; segment < segments; segment += gridDim.x) {
      tally(segment, [&](int64_t expert, int in_segment, const Rank*) {
        if (expert < experts) counts[segment * experts + expert] = in_segment;
      });
    }
  }

  __device__ void scan() const {
    for (int64_t expert = blockIdx.x; expert < experts; expert += gridDim.x) {
      int32_t size = 0;
      for (int64_t first = 0; first < segments; first += kThreads) {
        const int64_t segment = first + threadIdx.x;
        const Scan scan = block_scan(segment < segments ? counts[segment * experts + expert] : 0);
        if (segment < segments) counts[segment * experts + expert] = size + scan.before;
        size += scan.total;
      }
      if (threadIdx.x == 0) sizes[expert] = size;
    }
  }

  // How many routes an expert has in the segments before this one, and in all segments.
  __device__ Scan routes_of(int64_t expert, int64_t segment, int in_segment) const {
    if (segments == 1 || expert >= experts) return {0, in_segment};
    if (segments > kFewSegments) return {counts[segment * experts + expert], sizes[expert]};
    int32_t in_each[kFewSegments];
    for (int other = 0; other < kFewSegments; ++other) {
      in_each[other] = other < segments ? counts[other * experts + expert] : 0;
    }
    Scan found{0, 0};
    for (int other = 0; other < kFewSegments; ++other) {
      found.before += other < segment ? in_each[other] : 0;
      found.total += in_each[other];
    }
    return found;
  }

  // How many routes go into each block of an expert, except its last.
  __device__ uint32_t routes_per_block(uint32_t expert_routes, uint32_t expert_blocks) const {
    const uint32_t one_grain_each = expert_blocks * plan.grain;
    if (one_grain_each == 0) return block_size;
    return (expert_routes + one_grain_each - 1) / one_grain_each * plan.grain;
  }

  __device__ void scatter() const {
    struct Run {
      uint32_t first_block, earlier, per_block;
    };
    __shared__ Run runs[kThreads];

    const uint32_t size = block_size;
    for (int64_t segment = blockIdx.x; segment < segments; segment += gridDim.x) {
      uint32_t blocks = 0;
      tally(segment, [&](int64_t expert, int in_segment, const Rank* ranks) {
        const Scan found = routes_of(expert, segment, in_segment);
        const uint32_t expert_blocks = (found.total + size - 1) / size;
        const Scan window_blocks = block_scan(expert_blocks);
        runs[threadIdx.x] = {blocks + window_blocks.before, uint32_t(found.before),
                             routes_per_block(found.total, expert_blocks)};
        blocks += window_blocks.total;
        __syncthreads();
        const int64_t window_start = expert - threadIdx.x;
#pragma unroll
        for (int turn = 0; turn < kTurns; ++turn) {
          const auto [place, earlier] = ranks[turn];
          if (place == kThreads) continue;
          const Run run = runs[place];
          const uint32_t number = run.earlier + earlier;  // among its expert's routes
          const uint32_t block = run.first_block + number / run.per_block;
          plan.sorted[block * size + number % run.per_block] =
              segment * kSegment + turn * kThreads + threadIdx.x;
          if (number % run.per_block == 0) plan.block_experts[block] = window_start + place;
        }
      });
      if (segment == 0 && threadIdx.x == 0) *plan.total = blocks * size;
    }
  }
};

enum class SortStep { count, scan, scatter, pad_and_scatter };

template <SortStep kStep>
__global__ void sort_step(const RouteSort sort) {
  if (kStep == SortStep::pad_and_scatter) {
    begin_short_kernel();  // so the kernel after the sort must not read before its wait
  } else {
    begin_kernel();
  }
  if (kStep == SortStep::count) sort.count();
  if (kStep == SortStep::scan) sort.scan();
  if (kStep == SortStep::pad_and_scatter) sort.pad();
  if (kStep == SortStep::pad_and_scatter || kStep == SortStep::scatter) sort.scatter();
}

inline void RouteSort::run(const Plan& to_fill, const Context& context) const {
  constexpr int kPaddedPerThread = 64;
  RouteSort sort = *this;
  sort.plan = to_fill;
  const auto step = [&](auto kernel, int64_t thread_blocks) {
    launch(kernel, blocks_for(thread_blocks), kThreads, context, sort);
  };
  const int64_t padders =
      1 + (to_fill.sorted_size + to_fill.blocks) / (kPaddedPerThread * kThreads);
  if (segments <= 1 && padders == 1) return step(sort_step<SortStep::pad_and_scatter>, 1);
  step(sort_step<SortStep::count>, segments + padders);
  if (segments > kFewSegments) step(sort_step<SortStep::scan>, experts);
  step(sort_step<SortStep::scatter>, segments);
}

}  // namespace opyard::OPYARD_TARGET
