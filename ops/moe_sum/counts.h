#pragma once

#include "generated/ops/moe_sum.h"
#include "ops/common/routes.h"

namespace opyard {

// A kernel calls this on the host, before `counts`.
inline void require_known_types(const MoeSum& op) {
  require_float_type(op.input.dtype);
  if (op.topk_ids.present) require_index_type(op.topk_ids.dtype);
}

// Whether the route is part of its token's sum.
OPYARD_HOST_DEVICE inline bool counts(const MoeSum& op, int64_t route) {
  if (op.expert_map.present) return expert_of(route, op.topk_ids, op.expert_map, INT64_MAX) >= 0;
  return !op.topk_ids.present || op.topk_ids.index(route) >= 0;
}

}  // namespace opyard
