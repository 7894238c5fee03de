#include "generated/ops/grouped_topk_softmax.h"

#include "platforms/simt/router.h"

namespace opyard::OPYARD_TARGET {

const Kernel grouped_topk_softmax =
    kernel_of<GroupedTopkSoftmax, route<Router::grouped_softmax, GroupedTopkSoftmax>>();

}  // namespace opyard::OPYARD_TARGET
