#include "generated/ops/moe_wna16_gemm.h"

#include <aclnnop/aclnn_histc.h>

#include "platforms/ascend/weights.h"

namespace opyard::ascend {
namespace {

// The row of the input for each entry of the list. Padding takes the last token.
Array gather(const MoeWna16Gemm& op, Sequence& sequence) {
  const Array tokens = Array(sequence, op.sorted_token_ids).floor_divide(op.top_k);
  return Array(sequence, op.input).select(0, tokens.clamp(0, op.M - 1));
}

// How many entries of the list each expert has. Unused blocks are -1, which no bin takes.
Array count_entries(const MoeWna16Gemm& op, Sequence& sequence) {
  const Array blocks = scratch(sequence, DType::int32, {op.E});
  sequence.call(OPYARD_ACLNN(Histc), op.expert_ids, op.E, sequence.scalar(0), sequence.scalar(op.E),
                blocks);
  return blocks.to(DType::int64) * op.block_size_m;
}

// These weights are not packed, so each call converts them.
Array multiply(const MoeWna16Gemm& op, Sequence& sequence) {
  const Array codes(sequence, op.b_qweight),
      flipped = scratch(sequence, codes.dtype, codes.sizes());
  flip_nibbles(codes, flipped);
  const Array scales = Array(sequence, op.b_scales).transpose().to(op.input.dtype);
  return grouped_matmul(gather(op, sequence), flipped, scales, count_entries(op, sequence));
}

void steps(const MoeWna16Gemm& op, Sequence& sequence) {
  if (op.output.count() == 0) return;
  if (op.L == 0) return sequence.clear(op.output);
  // The padding all lands in a row past the last route.
  const Array by_route = zeros(sequence, op.input.dtype, {op.routes + 1, op.N});
  by_route.put_rows(Array(sequence, op.sorted_token_ids), multiply(op, sequence));
  Array sums = by_route.narrow(0, 0, op.routes);
  if (op.topk_weights.present) {
    sums = sums.to_float();
    sums *= Array(sequence, op.topk_weights).view({op.routes, 1});
  }
  Array(sequence, op.output).view({op.routes, op.N}).assign(sums);
}

}  // namespace

const Kernel moe_wna16_gemm = kernel_of_steps<MoeWna16Gemm, steps>();

}  // namespace opyard::ascend
