// Sorts routes by expert, and cuts the sorted list into blocks.
#pragma once

#include <algorithm>

#include "ops/common/routes.h"

namespace opyard::OPYARD_TARGET {

// A stable counting sort. Each expert's routes go to sorted[starts[e]] up to sorted[ends[e]], and
// start at a multiple of `block`. Returns the padded total. It throws only before it writes.
inline int32_t sort_routes(const Tensor& topk_ids, const Tensor& expert_map, int64_t experts,
                           int64_t block, int32_t* starts, int32_t* ends, int32_t* sorted) {
  require_index_type(topk_ids.dtype);
  const auto for_routes = [&](auto visit) {
    for (int64_t route = 0, routes = topk_ids.count(); route < routes; ++route) {
      const int32_t expert = expert_of(route, topk_ids, expert_map, experts);
      if (expert >= 0) visit(route, expert);
    }
  };
  std::fill_n(ends, experts, 0);
  for_routes([&](int32_t, int32_t expert) { ++ends[expert]; });
  int32_t total = 0;
  for (int64_t expert = 0; expert < experts; ++expert) {
    const int32_t padded = ceil_div(ends[expert], block) * block;
    starts[expert] = ends[expert] = total;
    total += padded;
  }
  for_routes([&](int32_t route, int32_t expert) { sorted[ends[expert]++] = route; });
  return total;
}

// Neighbours in the sorted list of routes, all of one expert.
struct RouteBlock {
  int32_t expert, first, count;
};

inline int64_t max_route_blocks(int64_t experts, int64_t routes, int block_size) {
  return experts + routes / block_size;
}

// Cuts each expert's routes into blocks of up to `block_size`. Returns the number of blocks.
inline int64_t cut_into_blocks(int64_t experts, const int32_t* starts, const int32_t* ends,
                               int block_size, RouteBlock* blocks) {
  int64_t count = 0;
  for (int32_t expert = 0; expert < experts; ++expert) {
    for (int32_t first = starts[expert]; first < ends[expert]; first += block_size) {
      blocks[count++] = {expert, first, std::min(block_size, ends[expert] - first)};
    }
  }
  return count;
}

}  // namespace opyard::OPYARD_TARGET
