#include "generated/ops/merge_attn_states.h"

#include "platforms/cpu/parallel.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
void merge(const MergeAttnStates& op, int64_t token, int64_t head) {
  const int64_t at = head * op.T + token, row = token * op.Hq + head;
  float prefix_lse = op.prefix_lse.as<float>()[at], suffix_lse = op.suffix_lse.as<float>()[at];
  const bool has_prefix = !std::isinf(prefix_lse), has_suffix = !std::isinf(suffix_lse);
  if (!has_prefix) prefix_lse = -INFINITY;
  if (!has_suffix) suffix_lse = -INFINITY;

  const float peak = prefix_lse > suffix_lse ? prefix_lse : suffix_lse;
  const float prefix_weight = has_prefix ? std::exp(prefix_lse - peak) : 0;
  const float suffix_weight = has_suffix ? std::exp(suffix_lse - peak) : 0;
  const float total = prefix_weight + suffix_weight;
  if (op.lse.present) op.lse.as<float>()[at] = peak + std::log(total);

  const T* prefix = op.prefix_output.row<T>(row);
  const T* suffix = op.suffix_output.row<T>(row);
  T* out = op.out.row<T>(row);
  for (int64_t i = 0, left = op.D; left > 0; i += kLanes, left -= kLanes) {
    Floats sum{};
    if (has_prefix) sum += load(prefix + i, left) * (prefix_weight / total);
    if (has_suffix) sum += load(suffix + i, left) * (suffix_weight / total);
    store(out + i, sum, left);
  }
}

void run(const MergeAttnStates& op, const Context& context) {
  with_float_type(op.out.dtype, [&](auto type) {
    parallel_for(threads_for(context, op.out.count()), op.T, [&](int64_t token) {
      for (int64_t head = 0; head < op.Hq; ++head) merge<decltype(type)>(op, token, head);
    });
  });
}

}  // namespace

const Kernel merge_attn_states = kernel_of<MergeAttnStates, run>();

}  // namespace opyard::OPYARD_TARGET
