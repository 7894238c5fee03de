// Where a route goes, for the kernels of every platform.
#pragma once

#include "core/tensor.h"
#include "ops/common/dtypes.h"

namespace opyard {

// The route's expert, below `experts`, or -1 if the route is dropped. The host must have called
// require_index_type for `topk_ids`.
OPYARD_HOST_DEVICE inline int32_t expert_of(int64_t route, const Tensor& topk_ids,
                                            const Tensor& expert_map, int64_t experts) {
  int64_t id = topk_ids.index(route);
  if (expert_map.present) id = 0 <= id && id < expert_map.shape[0] ? expert_map.index(id) : -1;
  return 0 <= id && id < experts ? id : -1;
}

}  // namespace opyard
