#pragma once

#include "generated/ops/fused_norm_router.h"
#include "ops/common/routing.h"
#include "platforms/nvidia/vendor.h"

namespace opyard::nvidia {

bool suits_clusters(const FusedNormRouter&);

// Needs Hopper. The logits stay in shared memory, so `routing.logits` is not used.
void route_in_clusters(const FusedNormRouter&, const Routing& routing, const Context&);

}  // namespace opyard::nvidia
