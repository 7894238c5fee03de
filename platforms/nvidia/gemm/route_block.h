// How a warp of the streamed kernel learns its expert and its routes.
#pragma once

#include "platforms/nvidia/gemm/slab.h"

namespace opyard::nvidia {

// A block of up to kStreamedTile routes, as one lane sees it. Each quad of lanes has one route.
struct RouteBlock {
  int32_t expert;  // -1 if the block is empty
  int32_t route;   // or the value that pads a block
  float routing_weight = 1;
  bool dropped = false;
};

// The position of set bit number n, counted from 0, or -1 if there are too few.
__device__ inline int nth_set_bit(uint32_t bits, int n) {
#pragma unroll
  for (int i = 0; i < kStreamedTile - 1; ++i) {
    if (i < n) bits &= bits - 1;  // clears the lowest one
  }
  return __ffs(bits) - 1;
}

// With no plan, block b takes route b and the next routes of its expert, unless an earlier block
// took them. If four routes go to experts 5, 2, 5 and 5, then block 0 takes routes 0, 2 and 3,
// block 1 takes route 1, and blocks 2 and 3 are empty.
__device__ inline RouteBlock unplanned_block(const Projection& p, const Routes& routes,
                                             int number) {
  const int32_t lane_expert = lane() < p.routes ? routes.expert(lane()) : -1;
  const int32_t expert = __shfl_sync(~0u, lane_expert, number);
  const uint32_t expert_routes = __ballot_sync(~0u, lane_expert == expert);  // a bit for each
  const uint32_t from_here_on = expert_routes & (~0u << number);
  const bool is_taken = __popc(expert_routes ^ from_here_on) % kStreamedTile != 0;
  const int route = nth_set_bit(from_here_on, lane() / 4);
  return {is_taken ? -1 : expert, route >= 0 ? route : p.routes};
}

__device__ inline RouteBlock find_block(const Projection& p, const Routes& routes, int number) {
  const int place = number * kStreamedTile + lane() / 4;
  if (p.schedule.planned) return {p.plan.block_experts[number], p.plan.sorted[place]};
  if (!routes.topk_ids.present) return {0, min(place, p.routes)};
  return unplanned_block(p, routes, number);
}

// One route of a lone token. Other warps wait for its sums, so it runs even if it is dropped.
__device__ inline RouteBlock lone_route(const Projection& p, const Routes& routes, int32_t route) {
  const Tensor& weights = routes.routing_weights;
  const float routing_weight = float_at(weights.data, weights.dtype, route);
  const int32_t expert = routes.expert(route);
  return {max(expert, 0), lane() < 4 ? route : p.routes, routing_weight, /*dropped=*/expert < 0};
}

}  // namespace opyard::nvidia
