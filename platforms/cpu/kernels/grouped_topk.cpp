#include "generated/ops/grouped_topk.h"

#include "platforms/cpu/router.h"

namespace opyard::OPYARD_TARGET {

const Kernel grouped_topk = kernel_of<GroupedTopk, route<Router::grouped, GroupedTopk>>();

}  // namespace opyard::OPYARD_TARGET
