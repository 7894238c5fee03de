#include "generated/ops/moe_align_block_size.h"

#include "platforms/cpu/sorted_routes.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Scratch {
  const MoeAlignBlockSize& op;
  Workspace& workspace;
  int32_t* starts = workspace.take<int32_t>(op.num_experts);
  int32_t* ends = workspace.take<int32_t>(op.num_experts);
};

void run(const MoeAlignBlockSize& op, const Scratch& scratch, const Context&) {
  int32_t* sorted = op.sorted_token_ids.as<int32_t>();
  int32_t* expert_ids = op.expert_ids.as<int32_t>();
  const int32_t total = sort_routes(op.topk_ids, op.expert_map, op.num_experts, op.block_size,
                                    scratch.starts, scratch.ends, sorted);
  for (int64_t expert = 0; expert < op.num_experts; ++expert) {
    const int64_t end_block = ceil_div(scratch.ends[expert], op.block_size);
    std::fill(sorted + scratch.ends[expert], sorted + end_block * op.block_size, op.routes);
    std::fill(expert_ids + scratch.starts[expert] / op.block_size, expert_ids + end_block, expert);
  }
  std::fill(sorted + total, sorted + op.L, op.routes);
  std::fill(expert_ids + total / op.block_size, expert_ids + op.blocks, -1);
  *op.num_tokens_post_pad.as<int32_t>() = total;
}

}  // namespace

const Kernel moe_align_block_size = kernel_of<MoeAlignBlockSize, Scratch, run>();

}  // namespace opyard::OPYARD_TARGET
