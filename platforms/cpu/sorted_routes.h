// A stable counting sort of routes by expert.
#pragma once

#include <algorithm>

#include "ops/common/routes.h"

namespace opyard::OPYARD_TARGET {

// Each expert's routes go to sorted[starts[e]] up to sorted[ends[e]], and start at a multiple of
// `block`. Returns the padded total.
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

}  // namespace opyard::OPYARD_TARGET
