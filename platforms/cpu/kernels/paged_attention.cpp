#include "generated/ops/paged_attention.h"

#include "platforms/cpu/attention/attention.h"

namespace opyard::OPYARD_TARGET {
namespace {

attention::Cache cache_of(const Tensor& cache) {
  return {cache.data, cache.strides[0], cache.strides[1], cache.strides[2]};
}

attention::Problem describe(const PagedAttention& op) {
  attention::Problem problem = attention::problem_without_keys(op);
  attention::set_pages(problem, op);
  problem.keys = cache_of(op.key_cache);
  problem.values = cache_of(op.value_cache);
  return problem;
}

}  // namespace

const Kernel paged_attention = attention::KernelFor<PagedAttention, describe>::kKernel;

}  // namespace opyard::OPYARD_TARGET
