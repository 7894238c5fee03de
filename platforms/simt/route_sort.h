// A stable counting sort of routes by expert, without atomics. A block takes a strip of kStrip
// routes, and meets the experts a window of kThreads at a time.
//
//   count    counts each expert's share of each strip, and fills the outputs with padding
//   scan     turns each expert's counts into running sums; with few strips, `scatter` adds them up
//   scatter  lays the experts' padded runs end to end, and writes the strip's routes into them
//
// A single strip needs only the last launch.
#pragma once

#include "ops/common/routes.h"
#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET {

// `expert_of` for routes `step` apart, and -1 past the last. The loads are in flight together.
template <int kCount>
__device__ void experts_of(int64_t first, int step, int64_t routes, const Tensor& topk_ids,
                           const Tensor& expert_map, int64_t experts, int32_t (&found)[kCount]) {
  const auto load = [&](const auto* all, auto* ids) {
    for (int i = 0; i < kCount; ++i)
      ids[i] = first + i * step < routes ? all[first + i * step] : -1;
  };
  if (topk_ids.dtype == DType::int64) {
    int64_t ids[kCount];
    load(topk_ids.as<int64_t>(), ids);
    for (int i = 0; i < kCount; ++i) found[i] = ids[i] == int32_t(ids[i]) ? ids[i] : -1;
  } else {
    load(topk_ids.as<int32_t>(), found);
  }
  if (expert_map.present) {
    for (int32_t& id : found)
      id = 0 <= id && id < expert_map.shape[0] ? expert_map.as<int32_t>()[id] : -1;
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
  struct Outputs {
    int32_t *sorted, *block_experts, *total;
    int64_t sorted_size, blocks;
    // If not 0, an expert's blocks are filled alike, in steps of this. It divides the block size.
    int32_t grain = 0;
  };

  static constexpr int kTurns = 2, kStrip = kTurns * kThreads, kFewStrips = 16;

  Tensor topk_ids, expert_map;
  int64_t experts, block_size, routes, strips;
  int32_t *counts, *sizes;  // [strips][experts], [experts]
  Outputs out{};

  RouteSort(const Tensor& topk_ids, const Tensor& expert_map, int64_t experts, int64_t block_size,
            Workspace& workspace)
      : topk_ids(topk_ids),
        expert_map(expert_map),
        experts(experts),
        block_size(block_size),
        routes(topk_ids.count()),
        strips(ceil_div(routes, kStrip)),
        counts(workspace.take<int32_t>(strips * experts)),
        sizes(workspace.take<int32_t>(experts)) {}

  void run(const Outputs&, const Context&) const;

  // One of a thread's routes: its expert's place in the window, or kThreads if it is elsewhere, and
  // how many of that expert's routes come earlier in the strip.
  struct Rank {
    int place, earlier;
  };

  // Calls `visit(expert, share, ranks)` for each window, with this thread's expert and how many of
  // the strip's routes go there.
  template <class Visit>
  __device__ void tally(int64_t strip, Visit visit) const {
    constexpr int kPieces = kTurns * kWarps;  // of a strip, a warp wide
    __shared__ uint16_t table[kPieces][kThreads];

    const auto for_turns = [&](auto body) {
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        if (strip * kStrip + turn * kThreads < routes)
          body(turn, turn * kWarps + threadIdx.x / kWarpSize);
      }
    };
    int32_t mine[kTurns];
    experts_of(strip * kStrip + threadIdx.x, kThreads, routes, topk_ids, expert_map, experts, mine);
    for (int64_t first = 0; first < experts; first += kThreads) {
      Rank ranks[kTurns];
      for (Rank& rank : ranks) rank = {kThreads, 0};
      __syncthreads();
      for (auto& piece : table) piece[threadIdx.x] = 0;
      __syncthreads();
      for_turns([&](int turn, int piece) {
        const int place = lesser(uint32_t(mine[turn]) - uint32_t(first), kThreads);
        const auto [earlier, alike] = warp_matches(place);
        if (place < kThreads && earlier == 0) table[piece][place] = alike;
        ranks[turn] = {place, earlier};
      });
      __syncthreads();
      int share = 0;
      for (auto& piece : table) {
        const int count = piece[threadIdx.x];
        piece[threadIdx.x] = share;
        share += count;
      }
      __syncthreads();
      for_turns([&](int turn, int piece) {
        if (ranks[turn].place < kThreads) ranks[turn].earlier += table[piece][ranks[turn].place];
      });
      visit(first + threadIdx.x, share, ranks);
    }
  }

  __device__ void pad() const {
    for (int64_t at = first_thread(); at < out.sorted_size; at += all_threads())
      out.sorted[at] = routes;
    for (int64_t at = first_thread(); at < out.blocks; at += all_threads())
      out.block_experts[at] = -1;
    if (first_thread() == 0) *out.total = 0;
  }

  __device__ void count() const {
    pad();
    for (int64_t strip = blockIdx.x; strip < strips; strip += gridDim.x) {
      tally(strip, [&](int64_t expert, int share, const Rank*) {
        if (expert < experts) counts[strip * experts + expert] = share;
      });
    }
  }

  __device__ void scan() const {
    for (int64_t expert = blockIdx.x; expert < experts; expert += gridDim.x) {
      int32_t size = 0;
      for (int64_t first = 0; first < strips; first += kThreads) {
        const int64_t strip = first + threadIdx.x;
        const Scan scan = block_scan(strip < strips ? counts[strip * experts + expert] : 0);
        if (strip < strips) counts[strip * experts + expert] = size + scan.before;
        size += scan.total;
      }
      if (threadIdx.x == 0) sizes[expert] = size;
    }
  }

  // An expert's routes in the strips before this one, and in all.
  __device__ Scan routes_of(int64_t expert, int64_t strip, int share) const {
    if (strips == 1 || expert >= experts) return {0, share};
    if (strips > kFewStrips) return {counts[strip * experts + expert], sizes[expert]};
    Scan found{0, 0};
    int32_t shares[kFewStrips];
    for (int other = 0; other < kFewStrips; ++other)
      shares[other] = other < strips ? counts[other * experts + expert] : 0;
    for (int other = 0; other < kFewStrips; ++other) {
      found.before += other < strip ? shares[other] : 0;
      found.total += shares[other];
    }
    return found;
  }

  __device__ void scatter() const {
    struct Run {
      uint32_t first_block, earlier, per_block;
    };
    __shared__ Run runs[kThreads];

    const uint32_t size = block_size;
    for (int64_t strip = blockIdx.x; strip < strips; strip += gridDim.x) {
      uint32_t blocks = 0;
      tally(strip, [&](int64_t expert, int share, const Rank* ranks) {
        const Scan found = routes_of(expert, strip, share);
        const uint32_t own = (found.total + size - 1) / size, step = own * out.grain;
        const Scan laid = block_scan(own);
        runs[threadIdx.x] = {blocks + laid.before, uint32_t(found.before),
                             step ? (found.total + step - 1) / step * out.grain : size};
        blocks += laid.total;
        __syncthreads();
#pragma unroll
        for (int turn = 0; turn < kTurns; ++turn) {
          const auto [place, earlier] = ranks[turn];
          if (place == kThreads) continue;
          const Run run = runs[place];
          const uint32_t number = run.earlier + earlier,
                         block = run.first_block + number / run.per_block;
          out.sorted[block * size + number % run.per_block] =
              strip * kStrip + turn * kThreads + threadIdx.x;
          if (number % run.per_block == 0) out.block_experts[block] = expert - threadIdx.x + place;
        }
      });
      if (strip == 0 && threadIdx.x == 0) *out.total = blocks * size;
    }
  }
};

enum class SortStep { count, scan, scatter, pad_and_scatter };

template <SortStep kStep>
__global__ void sort_step(const RouteSort sort) {
  begin_kernel();
  if (kStep == SortStep::count) sort.count();
  if (kStep == SortStep::scan) sort.scan();
  if (kStep == SortStep::pad_and_scatter) sort.pad();
  if (kStep == SortStep::pad_and_scatter || kStep == SortStep::scatter) sort.scatter();
}

inline void RouteSort::run(const Outputs& outputs, const Context& context) const {
  RouteSort sort = *this;
  sort.out = outputs;
  const auto step = [&](auto kernel, int64_t blocks) {
    launch(kernel, blocks_for(blocks), kThreads, context, sort);
  };
  const int64_t padders = 1 + (outputs.sorted_size + outputs.blocks) / (64 * kThreads);
  if (strips <= 1 && padders == 1) return step(sort_step<SortStep::pad_and_scatter>, 1);
  step(sort_step<SortStep::count>, strips + padders);
  if (strips > kFewStrips) step(sort_step<SortStep::scan>, experts);
  step(sort_step<SortStep::scatter>, strips);
}

}  // namespace opyard::OPYARD_TARGET
