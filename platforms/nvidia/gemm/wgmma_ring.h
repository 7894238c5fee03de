// What the two wgmma kernels share: their tasks, their ring of stages, and their threads' roles.
//
// A task is a block of routes times up to four panels. A stage holds one slab of a task:
//
//   16-bit rows  | tokens, channels 0..63 | tokens, channels 64..127 | panels' records | routes |
//   FP8 rows     | tokens | panels' records | routes | tokens' scales |
#pragma once

#include "platforms/nvidia/gemm/projection.h"
#include "platforms/nvidia/warp_roles.h"

namespace opyard::nvidia {

constexpr int kWgmmaSharedBytes = 226 << 10;

// Where things are in the ring.
struct WgmmaRing {
  static constexpr int kMaxStages = 12;
  static constexpr int kRowBytes = kSwizzledRowBytes;   // of a token: half a slab, or in FP8 one
  static constexpr int kAlignment = kSwizzleAlignment;  // of a stage

  int token_bytes, panel_bytes, routes_at, scales_at, stage_bytes, stages;

  explicit WgmmaRing(const Projection& p)
      : token_bytes((p.rounds_to_fp8 ? 1 : 2) * p.schedule.tile * kRowBytes),
        panel_bytes(p.slab_bytes),
        routes_at(panel_at(p.schedule.task_panels)),
        scales_at(routes_at + p.schedule.tile * sizeof(int32_t)) {
    const int used = scales_at + (p.rounds_to_fp8 ? p.schedule.tile * sizeof(float) : 0);
    stage_bytes = ceil_div(used, kAlignment) * kAlignment;
    stages = lesser(kMaxStages, (kWgmmaSharedBytes - kAlignment) / stage_bytes);
  }

  __host__ __device__ int panel_at(int panel) const { return token_bytes + panel * panel_bytes; }

  struct Barriers {
    Barrier full[kMaxStages], empty[kMaxStages];

    // Every thread calls it. Each producer thread arrives for its tokens, and one for each panel.
    __device__ void init(int panels, int consumer_warps) {
      if (threadIdx.x < kMaxStages) {
        full[threadIdx.x].init(kProducerThreads + panels);
        empty[threadIdx.x].init(consumer_warps * kWarpSize);
        fence_async();
      }
      __syncthreads();
    }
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

// A dense layer's routes need no plan. With split-K, route r is part r % parts of row r / parts.
__device__ inline int32_t dense_route(const Projection& p, uint32_t block, int place) {
  const uint32_t row = block / p.parts * p.block_rows + place;
  return place < p.block_rows ? min(row * p.parts + block % p.parts, uint32_t(p.routes)) : p.routes;
}

struct WgmmaTask {
  int block, first_panel;  // block is -1 past the last task
};

// This thread block's tasks. Tasks are numbered band by band, and in a band the blocks of routes
// change fastest. So those that run together find both their tokens and their weights in L2.
class WgmmaTasks {
 public:
  __device__ WgmmaTasks(const Projection& p, int task_panels)
      : blocks_(p.schedule.planned ? *p.plan.total / p.schedule.tile : p.plan.blocks),
        across_((uint32_t(p.weights.count) + task_panels - 1) / task_panels),
        task_panels_(task_panels) {}

  __device__ WgmmaTask next() {
    const uint32_t first_block = number_ / (kBandBlocks * across_) * kBandBlocks;
    const uint32_t within_band = number_ - first_block * across_;
    if (number_ >= blocks_ * across_) return {-1, 0};
    number_ += gridDim.x;
    const uint32_t band_blocks = min(kBandBlocks, blocks_ - first_block);
    return {int(first_block + within_band % band_blocks),
            int(within_band / band_blocks * task_panels_)};
  }

 private:
  static constexpr uint32_t kBandBlocks = 8;

  uint32_t blocks_, across_, task_panels_, number_ = blockIdx.x;
};

}  // namespace opyard::nvidia
