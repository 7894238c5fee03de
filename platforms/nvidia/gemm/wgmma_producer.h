// The wgmma kernel's tasks, its ring of stages, and the producer warpgroup that fills the ring.
//
// A task is a block of routes times four panels. A stage holds one slab of a task:
//
//   | tokens, channels 0..63 | tokens, channels 64..127 | records of panels 0..3 | routes |
#pragma once

#include "platforms/nvidia/gemm/projection.h"
#include "platforms/nvidia/ptx_hopper.h"

namespace opyard::nvidia {

// Where things are in the ring.
struct WgmmaRing {
  static constexpr int kMaxStages = 12;
  static constexpr int kRowBytes = 128;    // of a token, in each half of a slab
  static constexpr int kAlignment = 1024;  // of a stage, for the swizzle

  int stages, stage_bytes, token_bytes, panel_bytes;

  WgmmaRing(const Projection& p, int bytes)
      : token_bytes(2 * p.schedule.tile * kRowBytes), panel_bytes(p.slab_bytes) {
    const int used = routes_at() + p.schedule.tile * sizeof(int32_t);
    stage_bytes = ceil_div(used, kAlignment) * kAlignment;
    stages = lesser(kMaxStages, bytes / stage_bytes);
  }

  __host__ __device__ int panel_at(int panel) const { return token_bytes + panel * panel_bytes; }
  __host__ __device__ int routes_at() const { return panel_at(kWgmmaPanels); }

  struct Barriers {
    Barrier full[kMaxStages], empty[kMaxStages];
  };

  // A thread's place in the ring.
  struct Cursor {
    int stage = 0;
    uint32_t parity = 0;

    __device__ void advance(const WgmmaRing& ring) {
      if (++stage == ring.stages) {
        stage = 0;
        parity ^= 1;
      }
    }
  };
};

struct WgmmaTask {
  int block, first_panel;  // block is -1 past the last task
};

// This thread block's tasks. Tasks are numbered band by band, and in a band the blocks of routes
// change fastest. So those that run together find both their tokens and their weights in L2.
class WgmmaTasks {
 public:
  __device__ explicit WgmmaTasks(const Projection& p)
      : blocks_(*p.plan.total / p.schedule.tile),
        across_(ceil_div(p.weights.count, kWgmmaPanels)) {}

  __device__ WgmmaTask next() {
    const uint32_t first_block = number_ / (kBandBlocks * across_) * kBandBlocks;
    const uint32_t within_band = number_ - first_block * across_;
    if (number_ >= blocks_ * across_) return {-1, 0};
    number_ += gridDim.x;
    const uint32_t band_blocks = min(kBandBlocks, blocks_ - first_block);
    return {int(first_block + within_band % band_blocks),
            int(within_band / band_blocks * kWgmmaPanels)};
  }

 private:
  static constexpr uint32_t kBandBlocks = 8;

  uint32_t blocks_, across_, number_ = blockIdx.x;
};

// Each warp copies one panel's slab. Eight threads copy a token's, so the warpgroup takes 16 rows
// at a turn.
__device__ inline void produce_stages(const Projection& p, const WgmmaRing& ring, char* memory,
                                      WgmmaRing::Barriers& barriers) {
  constexpr int kTurnRows = 16, kTurns = kWgmmaTile / kTurnRows;
  const int chunk = threadIdx.x % 8, first_row = threadIdx.x / 8, warp = threadIdx.x / kWarpSize;
  const int swizzled_place = first_row * WgmmaRing::kRowBytes + (chunk ^ (first_row % 8)) * 16;

  // A task's part of the plan is loaded one task ahead, to hide its latency.
  WgmmaTasks tasks(p);
  WgmmaTask task;
  int32_t expert, routes[kTurns];
  const auto look_ahead = [&] {
    task = tasks.next();
    if (task.block < 0) return;
    expert = p.plan.block_experts[task.block];
    const int32_t* block = p.plan.sorted + task.block * p.schedule.tile;
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      const int row = turn * kTurnRows;
      routes[turn] = row < p.schedule.tile ? block[row + first_row] : p.routes;
    }
  };

  look_ahead();
  p.wait_for_rows();
  WgmmaRing::Cursor at;
  while (task.block >= 0) {
    int32_t rows[kTurns];
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      rows[turn] = routes[turn] < p.routes ? int32_t(p.rows.number_of(routes[turn])) : -1;
    }
    const int panel = lesser(task.first_panel + warp, p.weights.count - 1), block = task.block;
    // With split-K, `expert` is a part of the only real one.
    const int64_t first_slab = p.parts > 1 ? expert * p.slabs : 0;
    const uint8_t* weights =
        p.weights.address(p.parts > 1 ? 0 : expert, panel) + first_slab * p.slab_bytes;
    const uint16_t* tokens = p.rows.data + first_slab * kSlab + chunk * 8;
    look_ahead();

    for (int left = p.slabs; left--; at.advance(ring)) {
      char* stage = memory + at.stage * ring.stage_bytes;
      Barrier& full = barriers.full[at.stage];
      barriers.empty[at.stage].wait(at.parity ^ 1);
      if (elect_one()) {
        const uint32_t route_bytes = warp == 0 ? p.schedule.tile * sizeof(int32_t) : 0;
        full.arrive_and_expect(ring.panel_bytes + route_bytes);
        // With a small tile, most experts have one block.
        full.copy_bulk(stage + ring.panel_at(warp), weights, ring.panel_bytes,
                       /*read_once=*/p.schedule.tile < kWgmmaTile);
        if (route_bytes > 0) {
          full.copy_bulk(stage + ring.routes_at(), p.plan.sorted + block * p.schedule.tile,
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
        char* to = stage + swizzled_place + turn * kTurnRows * WgmmaRing::kRowBytes;
        copy_async(to, from);
        copy_async(to + ring.token_bytes / 2, from + kSlab / 2);
      }
      // As in CUTLASS, this arrival is all that orders the copies before wgmma: no proxy fence.
      full.arrive_after_copies();
      weights += ring.panel_bytes;
      tokens += kSlab;
    }
  }
  wait_for_copies<0>();
}

}  // namespace opyard::nvidia
