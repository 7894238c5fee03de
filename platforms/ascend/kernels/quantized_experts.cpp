#include "generated/ops/quantized_experts.h"

#include <aclnnop/aclnn_gather.h>
#include <aclnnop/aclnn_gelu_v2.h>
#include <aclnnop/aclnn_histc.h>
#include <aclnnop/aclnn_sigmoid.h>
#include <aclnnop/aclnn_sort.h>
#include <aclnnop/aclnn_swi_glu.h>

#include <cmath>

#include "platforms/ascend/weights.h"

namespace opyard::ascend {
namespace {

// A larger batch is taken in parts, which bounds the workspace.
constexpr int64_t kMostRoutes = 16384;

struct Routes {
  Array is_dropped;  // of each route
  Array sorted;      // the routes by expert, with those that are dropped last
  Array experts;     // of each of those, and any expert for one that is dropped
  Array counts;      // of each expert's routes
};

Indices experts_of(const QuantizedExperts& op, const Array& ids) {
  if (!op.expert_map.present) return Indices(ids, op.E);
  const Indices global(ids, op.global_experts);
  Indices local(Array(*ids.launcher, op.expert_map).select(0, global.clamped), op.E);
  local.is_outside = local.is_outside | global.is_outside;
  return local;
}

Routes sort_routes(const QuantizedExperts& op, const Array& ids) {
  Launcher& launcher = *ids.launcher;
  const Indices experts = experts_of(op, ids);
  // aclnn sorts integers on the AI CPU, and floats on the much faster AI cores.
  const Array keys = experts.clamped.to_float();
  keys.fill_where(experts.is_outside, op.E);
  const Array sorted = scratch(launcher, DType::int64, ids.sizes());
  launcher.call(OPYARD_ACLNN(Sort), keys, /*stable=*/true, /*dim=*/0, /*descending=*/false,
                scratch(launcher, keys.dtype, ids.sizes()), sorted);
  const Array counts = scratch(launcher, keys.dtype, {op.E});
  launcher.call(OPYARD_ACLNN(Histc), keys, op.E, launcher.scalar(-0.5), launcher.scalar(op.E - 0.5),
                counts);
  return {experts.is_outside, sorted, experts.clamped.select(0, sorted), counts.to(DType::int64)};
}

// Puts each row's channels in the order of its expert's weights.
Array reordered(const Array& rows, const Array& orders, const Routes& routes) {
  Launcher& launcher = *rows.launcher;
  const Array result = scratch(launcher, rows.dtype, rows.sizes());
  const Launcher::Scope scope(launcher);
  const Indices channels(orders.select(0, routes.experts), rows.shape[1]);
  launcher.call(OPYARD_ACLNN(Gather), rows, /*dim=*/1, channels.clamped, result);
  result.fill_where(channels.is_outside, 0);
  return result;
}

struct Projection {
  const Tensor &packed, &order, &bias;
  Layout layout;
  int64_t outputs;

  // Takes a row for each of the sorted routes, and gives one in float32.
  Array apply(Array rows, const Routes& routes) const {
    Launcher& launcher = *rows.launcher;
    if (order.present) rows = reordered(rows, Array(launcher, order), routes);
    const Weights weights(Array(launcher, packed), layout);
    const Array sums = project(rows, weights, routes.counts).narrow(1, 0, outputs);
    if (bias.present) sums += Array(launcher, bias).select(0, routes.experts).to_float();
    return sums;
  }
};

Array activate(const QuantizedExperts& op, const Array& both) {
  using HiddenAct = QuantizedExperts::HiddenAct;
  Launcher& launcher = *both.launcher;
  const Array gate = both.narrow(1, 0, op.I), up = both.narrow(1, op.I, op.I);
  if (op.hidden_act == HiddenAct::swigluoai) {
    const Array clamped = gate.clamp(-INFINITY, op.swiglu_limit);
    const Array sigmoid = (clamped * op.swiglu_alpha).map(OPYARD_ACLNN(Sigmoid));
    return clamped * sigmoid * (up.clamp(-op.swiglu_limit, op.swiglu_limit) + 1);
  }
  const Array result = scratch(launcher, both.dtype, gate.sizes());
  if (op.hidden_act == HiddenAct::silu) {
    launcher.call(OPYARD_ACLNN(SwiGlu), both, /*dim=*/-1, result);
  } else {
    const bool approximate = op.hidden_act == HiddenAct::gelu_tanh;
    launcher.call(OPYARD_ACLNN(GeluV2), gate, approximate, result);
    result *= up;
  }
  return result;
}

void run_tokens(const QuantizedExperts& op, Launcher& launcher, int64_t first, int64_t tokens) {
  const auto part_of = [&](const Tensor& all) {
    return Array(launcher, all).narrow(0, first, tokens);
  };
  const int64_t count = tokens * op.top_k;
  const Routes routes = sort_routes(op, part_of(op.topk_ids).view({count}));

  const Array activated = scratch(launcher, op.input.dtype, {count, op.I});
  {
    const Launcher::Scope scope(launcher);
    const Projection gate_up{op.gate_up, op.gate_up_order, op.gate_up_bias, op.gate_up_layout,
                             2 * op.I};
    const Array rows = part_of(op.input).select(0, routes.sorted.floor_divide(op.top_k));
    activated.assign(activate(op, gate_up.apply(rows, routes)));
  }
  const Projection down{op.down, op.down_order, op.down_bias, op.down_layout, op.H};
  const Array results = down.apply(activated, routes);

  const Array by_route = scratch(launcher, DType::float32, {count, op.H});
  by_route.put_rows(routes.sorted, results);
  by_route *= part_of(op.topk_weights).to_float().view({count, 1});
  by_route.fill_where(routes.is_dropped.view({count, 1}), 0);
  const Array sums = by_route.view({tokens, op.top_k, op.H}).sum(1, DType::float32);
  part_of(op.out).assign(sums.view({tokens, op.H}));
}

void steps(const QuantizedExperts& op, Launcher& launcher) {
  if (op.M == 0) return;
  const bool has_empty_map = op.expert_map.present && op.global_experts == 0;
  if (op.top_k == 0 || op.E == 0 || has_empty_map) return Array(launcher, op.out).fill(0);
  const int64_t most_tokens = kMostRoutes / op.top_k;
  for (int64_t first = 0; first < op.M; first += most_tokens) {
    const Launcher::Scope scope(launcher);
    run_tokens(op, launcher, first, lesser(most_tokens, op.M - first));
  }
}

}  // namespace

const Kernel quantized_experts = kernel_of_steps<QuantizedExperts, steps>();

}  // namespace opyard::ascend
