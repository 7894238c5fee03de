#include "generated/ops/topk_softmax.h"

#include "platforms/simt/router.h"

namespace opyard::OPYARD_TARGET {

const Kernel topk_softmax = kernel_of<TopkSoftmax, route<Router::softmax, TopkSoftmax>>();

}  // namespace opyard::OPYARD_TARGET
