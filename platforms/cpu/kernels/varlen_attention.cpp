#include "generated/ops/varlen_attention.h"

#include "platforms/cpu/attention/attention.h"

namespace opyard::OPYARD_TARGET {
namespace {

attention::Cache one_page_of(const Tensor& tokens) {
  return {tokens.data, 0, tokens.strides[0], tokens.strides[1]};
}

attention::Problem describe(const VarlenAttention& op) {
  attention::Problem problem = attention::problem_without_keys(op);
  problem.keys = one_page_of(op.key);
  problem.values = one_page_of(op.value);
  problem.max_keys = op.S;
  problem.cu_seqlens_k = op.cu_seqlens_k.as<int32_t>();
  return problem;
}

}  // namespace

const Kernel varlen_attention = attention::KernelFor<VarlenAttention, describe>::kKernel;

}  // namespace opyard::OPYARD_TARGET
