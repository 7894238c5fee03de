#include "generated/ops/moe_wna16_gemm.h"

#include <aclnnop/aclnn_bitwise_xor_scalar.h>
#include <aclnnop/aclnn_clamp.h>
#include <aclnnop/aclnn_floor_divide.h>
#include <aclnnop/aclnn_grouped_matmul_v4.h>
#include <aclnnop/aclnn_histc.h>
#include <aclnnop/aclnn_index_copy.h>
#include <aclnnop/aclnn_index_select.h>
#include <aclnnop/aclnn_mul.h>

#include "platforms/ascend/aclnn.h"

namespace opyard::ascend {
namespace {

// The row of the input for each entry of the list. Padding takes the last token.
Tensor gather(const MoeWna16Gemm& op, Sequence& sequence) {
  const Tensor tokens = sequence.scratch(DType::int32, {op.L});
  sequence.call(OPYARD_ACLNN(FloorDivides), op.sorted_token_ids, sequence.scalar(op.top_k), tokens);
  sequence.call(OPYARD_ACLNN(ClampMax), tokens, sequence.scalar(op.M - 1), tokens);
  const Tensor rows = sequence.scratch(op.input.dtype, {op.L, op.K});
  sequence.call(OPYARD_ACLNN(IndexSelect), op.input, 0, tokens, rows);
  return rows;
}

// How many entries of the list each expert has. Unused blocks are -1, which no bin takes.
Tensor count_entries(const MoeWna16Gemm& op, Sequence& sequence) {
  const Tensor blocks = sequence.scratch(DType::int32, {op.E});
  sequence.call(OPYARD_ACLNN(Histc), op.expert_ids, op.E, sequence.scalar(0), sequence.scalar(op.E),
                blocks);
  const Tensor entries = sequence.scratch(DType::int64, {op.E});
  sequence.call(OPYARD_ACLNN(Muls), blocks, sequence.scalar(op.block_size_m), entries);
  return entries;
}

// aclnn reads 4 bits as signed, and flipping the top one turns q into q - 8.
Tensor signed_weights(const MoeWna16Gemm& op, Sequence& sequence) {
  Tensor weights = sequence.scratch(DType::uint8, {op.E, op.N, op.K / 2});
  sequence.call(OPYARD_ACLNN(BitwiseXorScalar), op.b_qweight, sequence.scalar(0x88), weights);
  weights.dtype = kInt4;
  return transposed(reshaped(weights, {op.E, op.N, op.K}));
}

Tensor multiply(const MoeWna16Gemm& op, Sequence& sequence) {
  constexpr int kOneOutput = 3, kGroupRows = 0, kListOfCounts = 1, kNoActivation = 0;
  const DType dtype = op.input.dtype;
  const Tensor rows = gather(op, sequence), entries = count_entries(op, sequence),
               weights = signed_weights(op, sequence),
               scales = sequence.scratch(dtype, {op.E, op.G, op.N}),
               offsets = sequence.zeroed(sequence.scratch(dtype, {op.E, op.G, op.N})),
               products = sequence.scratch(dtype, {op.L, op.N});
  sequence.convert(transposed(op.b_scales), scales);
  sequence.call(OPYARD_ACLNN(GroupedMatmulV4), sequence.list_of(rows), sequence.list_of(weights),
                nullptr, nullptr, nullptr, sequence.list_of(scales), sequence.list_of(offsets),
                nullptr, entries, nullptr, nullptr, nullptr, kOneOutput, kGroupRows, kListOfCounts,
                kNoActivation, sequence.list_of(products), nullptr, nullptr);
  return products;
}

void steps(const MoeWna16Gemm& op, Sequence& sequence) {
  if (op.output.count() == 0) return;
  if (op.L == 0) {
    sequence.zeroed(op.output);
    return;
  }
  // The padding all lands in a row past the last route.
  const Tensor by_route = sequence.zeroed(sequence.scratch(op.input.dtype, {op.routes + 1, op.N}));
  sequence.call(OPYARD_ACLNN(InplaceIndexCopy), by_route, 0, op.sorted_token_ids,
                multiply(op, sequence));
  const Tensor sums = reshaped(by_route, {op.routes, op.N}),
               output = reshaped(op.output, {op.routes, op.N});
  if (!op.topk_weights.present) return sequence.convert(sums, output);
  sequence.call(OPYARD_ACLNN(Mul), sums, reshaped(op.topk_weights, {op.routes, 1}), output);
}

}  // namespace

const Kernel moe_wna16_gemm = kernel_of_steps<MoeWna16Gemm, steps>();

}  // namespace opyard::ascend
