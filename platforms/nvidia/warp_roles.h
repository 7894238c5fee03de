// The threads of a persistent wgmma kernel. One warpgroup only copies, and lends most of its
// registers to two that only compute.
#pragma once

#include "platforms/nvidia/ptx_wgmma.h"

namespace opyard::nvidia {

constexpr int kProducerThreads = kWarpgroupThreads, kConsumerWarps = 8;
constexpr int kConsumerThreads = kConsumerWarps * kWarpSize;
constexpr int kWgmmaThreads = kProducerThreads + kConsumerThreads;
constexpr int kProducerRegisters = 56, kConsumerRegisters = 224;

// The same for two or three consumer warpgroups.
struct RegisterShares {
  int producer, consumer;
};
__host__ __device__ constexpr RegisterShares register_shares(int consumer_warpgroups) {
  if (consumer_warpgroups == 2) return {kProducerRegisters, kConsumerRegisters};
  return {/*producer=*/32, /*consumer=*/160};
}

__device__ inline int producer_warp() { return uniform_warp(); }
__device__ inline int consumer_warp() { return (threadIdx.x - kProducerThreads) / kWarpSize; }

}  // namespace opyard::nvidia
