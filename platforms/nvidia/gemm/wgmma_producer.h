// The producer warpgroup of the wgmma kernel for 16-bit rows.
#pragma once

#include "platforms/nvidia/gemm/wgmma_ring.h"

namespace opyard::nvidia {

// Each warp copies one panel's slab. Eight threads copy a token's, so the warpgroup takes 16 rows
// at a turn.
__device__ inline void produce_stages(const Projection& p, const WgmmaRing& ring, char* memory,
                                      WgmmaRing::Barriers& barriers) {
  constexpr int kTurnRows = 16, kTurns = kWgmmaTile / kTurnRows;
  const int chunk = threadIdx.x % 8, first_row = threadIdx.x / 8, warp = threadIdx.x / kWarpSize;
  const int place = swizzled_place(first_row, chunk);

  // A task's part of the plan is loaded one task ahead, to hide its latency.
  WgmmaTasks tasks(p, kWgmmaPanels);
  WgmmaTask task;
  int32_t expert, routes[kTurns];
  const auto look_ahead = [&] {
    task = tasks.next();
    if (task.block < 0) return;
    if (!p.schedule.planned) {
      expert = task.block % p.parts;
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        routes[turn] = dense_route(p, task.block, turn * kTurnRows + first_row);
      }
      return;
    }
    expert = p.plan.block_experts[task.block];
    const int32_t* block = p.plan.sorted + task.block * p.schedule.tile;
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const int row = turn * kTurnRows;
      routes[turn] = row < p.schedule.tile ? block[row + first_row] : p.routes;
    }
  };
  // With split-K, `expert` is a part of the only real one.
  const auto first_slab = [&]() -> int64_t { return p.parts > 1 ? expert * p.slabs : 0; };
  const auto weights_of_task = [&] {
    const int panel = lesser(task.first_panel + warp, p.weights.count - 1);
    return p.weights.address(p.parts > 1 ? 0 : expert, panel) + first_slab() * p.slab_bytes;
  };

  look_ahead();
  if (p.starts_early && task.block >= 0 && elect_one()) {
    const int bytes = min(p.slabs, ring.stages) * ring.panel_bytes - p.overlap_bytes;
    prefetch_to_l2(weights_of_task(), bytes);
  }
  p.wait_for_rows();
  WgmmaRing::Cursor at;
  while (task.block >= 0) {
    int32_t rows[kTurns];
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      rows[turn] = routes[turn] < p.routes ? int32_t(p.rows.number_of(routes[turn])) : -1;
    }
    const int block = task.block;
    const uint8_t* weights = weights_of_task();
    const uint16_t* tokens = p.rows.data + first_slab() * kSlab + chunk * 8;
    look_ahead();

    for (int left = p.slabs; left--; at.advance(ring)) {
      char* stage = memory + at.stage * ring.stage_bytes;
      Barrier& full = barriers.full[at.stage];
      const int overlap = left == 0 ? p.overlap : 0;
      if (left == 0) weights -= p.overlap_bytes;
      tokens -= overlap;
      barriers.empty[at.stage].wait(at.parity ^ 1);
      if (elect_one()) {
        const bool has_routes = warp == 0 && p.schedule.planned;
        const uint32_t route_bytes = has_routes ? p.schedule.tile * sizeof(int32_t) : 0;
        full.arrive_and_expect(ring.panel_bytes + route_bytes);
        // With a small tile, most experts have one block.
        full.copy_bulk(stage + ring.panel_at(warp), weights, ring.panel_bytes,
                       /*read_once=*/p.schedule.tile < kWgmmaTile);
        if (has_routes) {
          full.copy_bulk(stage + ring.routes_at, p.plan.sorted + block * p.schedule.tile,
                         route_bytes);
        }
      }
      // Rows without a route keep what they held: no token's sums depend on another.
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        if (rows[turn] < 0) break;
        uint32_t row = rows[turn];
        pin(row);  // or the compiler keeps every address, and runs out of registers
        const uint16_t* from = tokens + uint64_t{row} * uint32_t(p.rows.stride);
        char* to = stage + place + turn * kTurnRows * WgmmaRing::kRowBytes;
        copy_async_or_zero(to, from, chunk * 8 >= overlap);
        copy_async_or_zero(to + ring.token_bytes / 2, from + kSlab / 2,
                           kSlab / 2 + chunk * 8 >= overlap);
      }
      // As in CUTLASS's cp.async main loop, only this arrival orders the copies before wgmma. A
      // proxy fence in the consumers would cost the wgmma kernels up to 8% on an H100.
      full.arrive_after_copies();
      weights += ring.panel_bytes;
      tokens += kSlab;
    }
  }
  wait_for_copies<0>();
}

}  // namespace opyard::nvidia
