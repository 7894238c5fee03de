#include "generated/ops/mla_decode.h"

#include "platforms/cpu/attention/attention.h"

namespace opyard::OPYARD_TARGET {
namespace {

attention::Problem describe(const MlaDecode& op) {
  attention::Problem problem{};
  problem.query = op.query_latent;
  problem.query_tail = op.query_rope;
  problem.out = op.out;
  problem.lse = op.lse;
  problem.cu_seqlens_q = op.cu_seqlens_q.as<int32_t>();
  problem.sequences = op.sequences;
  problem.keys = {op.kv_cache.data, op.kv_cache.strides[0], op.kv_cache.strides[1], 0};
  problem.values = problem.keys;
  problem.kv_heads = 1;
  problem.key_width = op.L + op.R;
  attention::set_pages(problem, op);
  problem.scale = op.scale;
  problem.causal = true;
  return problem;
}

}  // namespace

const Kernel mla_decode = attention::KernelFor<MlaDecode, describe>::kKernel;

}  // namespace opyard::OPYARD_TARGET
