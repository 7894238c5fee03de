#include "generated/ops/topk_softmax.h"

#include <aclnnop/aclnn_arange.h>
#include <aclnnop/aclnn_moe_gating_top_k_softmax_v2.h>

#include "ops/common/dtypes.h"
#include "platforms/ascend/aclnn.h"

namespace opyard::ascend {
namespace {

void steps(const TopkSoftmax& op, Sequence& sequence) {
  require_index_type(op.topk_indices.dtype);
  if (op.M == 0) return;
  // The operator gives its weights the type of its logits, and its indices int32.
  const Tensor logits = sequence.scratch(DType::float32, {op.M, op.E});
  sequence.convert(op.gating_output, logits);
  const bool wide = op.topk_indices.dtype == DType::int64;
  Tensor experts = wide ? sequence.scratch(DType::int32, {op.M, op.top_k}) : op.topk_indices;
  experts.dtype = DType::int32;
  sequence.call(OPYARD_ACLNN(MoeGatingTopKSoftmaxV2), logits, nullptr, op.top_k, op.renormalize,
                false, op.topk_weights, experts, nullptr);
  if (wide) sequence.convert(experts, op.topk_indices);

  const Tensor numbers = sequence.scratch(DType::int32, {op.top_k * op.M});
  sequence.call(OPYARD_ACLNN(Arange), sequence.scalar(0), sequence.scalar(numbers.count()),
                sequence.scalar(1), numbers);
  sequence.convert(transposed(reshaped(numbers, {op.top_k, op.M})), op.token_expert_indices);
}

}  // namespace

const Kernel topk_softmax = kernel_of_steps<TopkSoftmax, steps>();

}  // namespace opyard::ascend
