#include "generated/ops/topk_sigmoid.h"

#include "platforms/simt/router.h"

namespace opyard::OPYARD_TARGET {

const Kernel topk_sigmoid = kernel_of<TopkSigmoid, route<Router::sigmoid, TopkSigmoid>>();

}  // namespace opyard::OPYARD_TARGET
