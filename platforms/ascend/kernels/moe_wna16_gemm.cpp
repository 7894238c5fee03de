#include "generated/ops/moe_wna16_gemm.h"

#include <aclnnop/aclnn_histc.h>

#include "platforms/ascend/weights.h"

namespace opyard::ascend {
namespace {

// The row of the input for each entry of the list. Padding takes the last token.
Array gather(const MoeWna16Gemm& op, Launcher& launcher) {
  const Array tokens = Array(launcher, op.sorted_token_ids).floor_divide(op.top_k);
  return Array(launcher, op.input).select(0, tokens.clamp(0, op.M - 1));
}

// How many entries of the list each expert has. Unused blocks are -1, which no bin takes.
Array count_entries(const MoeWna16Gemm& op, Launcher& launcher) {
  const Array blocks = scratch(launcher, DType::int32, {op.E});
  launcher.call(OPYARD_ACLNN(Histc), op.expert_ids, op.E, launcher.scalar(0), launcher.scalar(op.E),
                blocks);
  return blocks.to(DType::int64) * op.block_size_m;
}

// These weights are not packed, so each call converts them.
Array multiply(const MoeWna16Gemm& op, Launcher& launcher) {
  const Array codes(launcher, op.b_qweight);
  const Array flipped = scratch(launcher, codes.dtype, codes.sizes());
  flip_nibbles(codes, flipped);
  const Array scales = Array(launcher, op.b_scales).transpose().to(op.input.dtype);
  return grouped_matmul(gather(op, launcher), flipped, scales, count_entries(op, launcher));
}

void steps(const MoeWna16Gemm& op, Launcher& launcher) {
  if (op.output.count() == 0) return;
  if (op.L == 0) return launcher.clear(op.output);
  // The padding all lands in a row past the last route.
  const Array by_route = zeros(launcher, op.input.dtype, {op.routes + 1, op.N});
  by_route.put_rows(Array(launcher, op.sorted_token_ids), multiply(op, launcher));
  Array sums = by_route.narrow(0, 0, op.routes);
  if (op.topk_weights.present) {
    sums = sums.to_float();
    sums *= Array(launcher, op.topk_weights).view({op.routes, 1});
  }
  Array(launcher, op.output).view({op.routes, op.N}).assign(sums);
}

}  // namespace

const Kernel moe_wna16_gemm = kernel_of_steps<MoeWna16Gemm, steps>();

}  // namespace opyard::ascend
