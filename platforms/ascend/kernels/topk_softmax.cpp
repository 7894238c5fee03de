#include "generated/ops/topk_softmax.h"

#include <aclnnop/aclnn_moe_gating_top_k_softmax_v2.h>

#include "ops/common/dtypes.h"
#include "platforms/ascend/array.h"

namespace opyard::ascend {
namespace {

void steps(const TopkSoftmax& op, Launcher& launcher) {
  require_index_type(op.topk_indices.dtype);
  if (op.M == 0) return;
  // The operator gives its weights the type of its logits, and its indices int32.
  const Array logits = Array(launcher, op.gating_output).to_float();
  const Array indices(launcher, op.topk_indices);
  const bool wide = indices.dtype == DType::int64;
  Array experts = wide ? scratch(launcher, DType::int32, indices.sizes()) : indices;
  experts.dtype = DType::int32;
  launcher.call(
      OPYARD_ACLNN(MoeGatingTopKSoftmaxV2), logits, /*finished=*/nullptr, op.top_k, op.renormalize,
      /*outputSoftmaxResultFlag=*/false, op.topk_weights, experts, /*softmaxResult=*/nullptr);
  if (wide) indices.assign(experts);

  const Array numbers = arange(launcher, op.top_k * op.M).view({op.top_k, op.M});
  Array(launcher, op.token_expert_indices).assign(numbers.transpose());
}

}  // namespace

const Kernel topk_softmax = kernel_of_steps<TopkSoftmax, steps>();

}  // namespace opyard::ascend
