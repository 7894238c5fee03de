#include "ops/fused_norm_router/steps.h"
#include "platforms/nvidia/routing/cluster_router.h"

namespace opyard::nvidia {
namespace {

// Each cluster reads all the router's weights, which many tokens had better share.
constexpr int kMostTokensForClusters = 256;

void run(const FusedNormRouter& op, const RouterSteps& steps, const Context& context) {
  const bool wants_clusters = op.M <= kMostTokensForClusters || op.batch_invariant;
  if (wants_clusters && gpu_at(context.device.index).is_hopper && suits_clusters(op)) {
    return route_in_clusters(op, routing_of<Router::grouped_softmax>(steps.choice), context);
  }
  RouterSteps::run(op, steps, context);
}

}  // namespace

const Kernel fused_norm_router = knows_revision(2, kernel_of<FusedNormRouter, RouterSteps, run>());

}  // namespace opyard::nvidia
