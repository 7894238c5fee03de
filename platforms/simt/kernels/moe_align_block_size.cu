#include "generated/ops/moe_align_block_size.h"

#include "platforms/simt/route_sort.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Scratch {
  const MoeAlignBlockSize& op;
  Workspace& workspace;
  RouteSort sort{op.topk_ids, op.expert_map, op.num_experts, op.block_size, workspace};
};

void run(const MoeAlignBlockSize& op, const Scratch& scratch, const Context& context) {
  const Plan plan{op.sorted_token_ids.as<int32_t>(), op.expert_ids.as<int32_t>(),
                  op.num_tokens_post_pad.as<int32_t>(), op.L, op.blocks};
  scratch.sort.run(plan, context);
}

}  // namespace

const Kernel moe_align_block_size = kernel_of<MoeAlignBlockSize, Scratch, run>();

}  // namespace opyard::OPYARD_TARGET
