#include "generated/ops/quantized_experts.h"

#include <algorithm>

#include "platforms/nvidia/gemm/projection.h"
#include "platforms/simt/activations.h"
#include "platforms/simt/chunk.h"

namespace opyard::nvidia {
namespace {

// How a route's result waits for the sum. In float16 it could overflow before it is weighted.
template <class T>
using Product = std::conditional_t<std::is_same_v<T, BFloat16>, T, float>;

// Whether Hopper's kernels can fetch the rows, 16 bytes at a time.
bool has_aligned_rows(const Tensor& input) {
  const int64_t stride = input.strides[0];
  return reinterpret_cast<uintptr_t>(input.data) % 16 == 0 && stride % kChunk == 0 &&
         stride <= UINT32_MAX;
}

bool rounds_to_fp8(const QuantizedExperts& op) {
  return op.activations == QuantizedExperts::Activations::fp8;
}

bool has_plain_swiglu(const QuantizedExperts& op) {
  return op.hidden_act == QuantizedExperts::HiddenAct::silu && !op.gate_up_bias.present;
}

bool runs_directly(const QuantizedExperts& op, const Gpu& gpu) {
  const bool has_aligned_pairs = reinterpret_cast<uintptr_t>(op.out.data) % 4 == 0;
  return op.M == 1 && has_aligned_pairs && has_plain_swiglu(op) && !op.down_bias.present &&
         has_direct_kernel(op.gate_up_layout) && has_direct_kernel(op.down_layout) &&
         suits_direct_kernel(op.routes * op.gate_up_panels, direct_split(1, op.H / kSlab), gpu) &&
         suits_direct_kernel(ceil_div(op.H, kPanelWidth), direct_split(op.routes, op.I / kSlab),
                             gpu);
}

Schedule schedule_of(const QuantizedExperts& op, bool aligned_rows) {
  const Gpu gpu = gpu_at(op.input.device.index);
  if (rounds_to_fp8(op)) {
    require_fp8_tensor_cores(gpu);
    return fp8_experts_schedule(op.M, op.routes, op.E, aligned_rows && !op.batch_invariant, gpu);
  }
  const bool in_slabs = aligned_rows && fits_slabs(op.H, op.gate_up_layout.group_size) &&
                        fits_slabs(op.I, op.down_layout.group_size) &&
                        has_small_slabs(op.gate_up_layout) && has_small_slabs(op.down_layout);
  if (!op.batch_invariant) {
    if (in_slabs && gpu.is_hopper && runs_directly(op, gpu))
      return {Method::direct, kStreamedTile, /*planned=*/false};
    return experts_schedule(op.M, op.routes, op.E, in_slabs, gpu);
  }
  const bool has_panel_kernels =
      has_panel_kernel(op.gate_up_layout.format) && has_panel_kernel(op.down_layout.format);
  return invariant_experts_schedule(op.M, op.routes, op.E, in_slabs, has_panel_kernels, gpu);
}

// How the gate-up projection leaves its results. Float32 sums wait for a kernel of their own.
Results gate_up_results(const QuantizedExperts& op, const Schedule& schedule, uint16_t* gated,
                        float2* sums) {
  Results results{Results::activated,     gated,
                  uint32_t(op.I),         op.gate_up_bias.data,
                  float(op.swiglu_alpha), float(op.swiglu_limit)};
  if (has_plain_swiglu(op)) return results;
  if (schedule.method == Method::streamed) {
    if (op.hidden_act == QuantizedExperts::HiddenAct::silu) return results;
    results.kind = Results::clamped;
    if (op.hidden_act == QuantizedExperts::HiddenAct::swigluoai) return results;
  }
  return {Results::float32, sums, uint32_t(2 * op.I)};
}

int64_t blocks_of(const QuantizedExperts& op, const Schedule& schedule) {
  return schedule.planned ? most_blocks(op.routes, op.E, schedule.tile) : op.routes;
}

// The schedule depends on the input's address and stride, but the workspace's size must not. So
// this takes enough room for either schedule.
Plan take_plan(const QuantizedExperts& op, const Schedule& schedule, Workspace& workspace) {
  const Schedule aligned = schedule_of(op, true), unaligned = schedule_of(op, false);
  Plan plan{};
  plan.sorted = workspace.take<int32_t>(
      std::max(blocks_of(op, aligned) * aligned.tile, blocks_of(op, unaligned) * unaligned.tile));
  plan.block_experts =
      workspace.take<int32_t>(std::max(blocks_of(op, aligned), blocks_of(op, unaligned)));
  plan.total = workspace.take<int32_t>(1);
  plan.blocks = blocks_of(op, schedule);
  plan.sorted_size = plan.blocks * schedule.tile;
  plan.grain = schedule.tile % kWgmmaGrain == 0 ? kWgmmaGrain : 0;
  return plan;
}

struct Scratch {
  const QuantizedExperts& op;
  Workspace& workspace;
  Schedule schedule = schedule_of(op, has_aligned_rows(op.input));
  RouteSort sort{op.topk_ids, op.expert_map, op.E, schedule.tile, workspace};
  Plan plan = take_plan(op, schedule, workspace);
  // These have a row for each route.
  uint16_t* gated = workspace.take<uint16_t>(op.routes * op.I);
  uint16_t* reordered_input =
      workspace.take<uint16_t>(op.gate_up_order.present ? op.routes * op.H : 0);
  uint16_t* reordered_gated =
      workspace.take<uint16_t>(op.down_order.present ? op.routes * op.I : 0);
  // The two projections use it in turn.
  int64_t input_rows = op.gate_up_order.present ? op.routes : op.M;
  Fp8Rows fp8_rows = Fp8Rows::take(
      workspace, rounds_to_fp8(op) ? std::max(input_rows * op.H, op.routes* op.I) : 0);
  float2* gate_up_sums = workspace.take<float2>(has_plain_swiglu(op) ? 0 : op.routes * op.I);
  bool rounds_products = op.input.dtype == DType::bfloat16;
  char* products =
      workspace.take<char>(op.routes * op.H * (rounds_products ? sizeof(BFloat16) : sizeof(float)));
};

template <class T>
__global__ void activate(const QuantizedExperts op, const float2* sums, uint16_t* gated) {
  begin_kernel();
  for (int64_t at = first_thread(); at < op.routes * op.I; at += all_threads()) {
    const int32_t expert = expert_of(at / op.I, op.topk_ids, op.expert_map, op.E);
    if (expert < 0) continue;
    reinterpret_cast<T*>(gated)[at] =
        activate_expert<T>(op, expert, at % op.I, sums[at].x, sums[at].y);
  }
}

constexpr int kSumThreads = 128, kSumWidth = kChunk * kSumThreads;

// A thread block sums kSumWidth outputs of one token.
template <class T, bool kHasBias>
__global__ void sum_products(const QuantizedExperts op, const char* products) {
  constexpr int kBatch = 8;
  using Products = Aligned<Product<T>>;
  const uint32_t across = ceil_div(op.H, kSumWidth), top_k = op.top_k, chunks = op.H / kChunk;
  const uint32_t token = blockIdx.x / across;
  const uint32_t chunk = blockIdx.x % across * kSumThreads + threadIdx.x;
  const Products* mine = reinterpret_cast<const Products*>(products) + min(chunk, chunks - 1);
  compute_now(mine);
  begin_short_kernel();
  Chunk sum{};
  for (uint32_t first = token * top_k, end = first + top_k; first < end; first += kBatch) {
    // A dropped route's garbage is loaded and then ignored, so that no load waits for another.
    Products loaded[kBatch];
    for (uint32_t j = 0; j < kBatch; ++j) {
      if (first + j < end) loaded[j] = mine[uint64_t{first + j} * chunks];
    }
    // Lane j looks up route j of the batch for the whole warp.
    const uint32_t route = first + threadIdx.x % kBatch;
    const float lane_weight =
        float_at(op.topk_weights.data, op.topk_weights.dtype, min(route, end - 1));
    const int32_t lane_expert =
        route < end ? expert_of(route, op.topk_ids, op.expert_map, op.E) : -1;
    const uint32_t kept = __ballot_sync(~0u, lane_expert >= 0);
    for (int j = 0; j < kBatch; ++j) {
      const float routing_weight = __shfl_sync(~0u, lane_weight, j);
      if ((kept & (1u << j)) == 0) continue;
      for (int i = 0; i < kChunk; ++i) sum[i] += to_float(loaded[j].values[i]) * routing_weight;
      if constexpr (kHasBias) {
        const T* biases = op.down_bias.row<T>(__shfl_sync(~0u, lane_expert, j));
        Chunk bias = load(biases + min(chunk, chunks - 1) * kChunk, kChunk);
        for (int i = 0; i < kChunk; ++i) sum[i] += bias[i] * routing_weight;
      }
    }
  }
  if (chunk < chunks) {
    store(op.out.as<T>() + token * op.out.strides[0] + chunk * kChunk, sum, kChunk);
  }
}

Projection projection_of(const Tensor& packed, const Layout& layout, const Scratch& scratch) {
  Projection p(packed, layout, scratch.op.input.dtype);
  p.schedule = scratch.schedule;
  p.routes = scratch.op.routes;
  p.plan = scratch.plan;
  p.rounds_to_fp8 = rounds_to_fp8(scratch.op);
  p.fp8_rows = scratch.fp8_rows;
  return p;
}

// The memory is idle while the routes are chosen and sorted. With this many routes nearly every
// expert is used, so that time goes to fetching the first ones. L2 must hold them until then.
int likely_experts(const QuantizedExperts& op) {
  constexpr int kLeastMeanRoutes = 2, kMostBytes = 16 << 20;
  if (op.expert_map.present || op.routes < kLeastMeanRoutes * op.E) return 0;
  const Panels weights(op.gate_up);
  return lesser(op.E,
                kMostBytes / greater(weights.count * weights.groups * weights.record_bytes, 1));
}

// Whether the down projection adds its bias. If not, `sum_products` adds it.
bool adds_down_bias(const Schedule& schedule) { return schedule.method == Method::streamed; }

// Runs both projections. Returns whether the second one also summed the routes into `out`.
bool project_routes(const QuantizedExperts& op, const Scratch& scratch, const Context& context) {
  if (scratch.schedule.planned) scratch.sort.run(scratch.plan, context);
  Routes routes{op.topk_ids, op.expert_map, op.E};

  Projection gate_up = projection_of(op.gate_up, op.gate_up_layout, scratch);
  gate_up.rows = {op.input.as<uint16_t>(), op.input.strides[0], uint32_t(op.top_k)};
  gate_up.out = gate_up_results(op, scratch.schedule, scratch.gated, scratch.gate_up_sums);
  gate_up.likely_experts = likely_experts(op);
  project(gate_up, routes, op.gate_up_order, scratch.reordered_input, context);
  if (gate_up.out.kind == Results::float32) {
    with_half_type(op.input.dtype, [&](auto type) {
      launch(activate<decltype(type)>, blocks_for(ceil_div(op.routes * op.I, kThreads)), kThreads,
             context, op, scratch.gate_up_sums, scratch.gated);
    });
  }

  Projection down = projection_of(op.down, op.down_layout, scratch);
  down.rows = {scratch.gated, /*stride=*/op.I, /*routes_per_row=*/1};
  down.starts_early = true;
  const Results out{Results::rounded, op.out.data, uint32_t(op.H)};
  const bool sums = scratch.schedule.method == Method::direct ||
                    (sums_routes(op.M, op.routes, op.I, scratch.schedule) && out.is_aligned() &&
                     !op.down_bias.present);
  if (sums) {
    routes.routing_weights = op.topk_weights;
    down.out = out;
  } else {
    const auto kind = scratch.rounds_products ? Results::rounded : Results::float32;
    down.out = {kind, scratch.products, uint32_t(op.H)};
    if (adds_down_bias(scratch.schedule)) down.out.bias = op.down_bias.data;
  }
  project(down, routes, op.down_order, scratch.reordered_gated, context);
  return sums;
}

void run(const QuantizedExperts& op, const Scratch& scratch, const Context& context) {
  require_float_type(op.topk_weights.dtype);
  if (op.routes > 0 && op.E > 0) {
    const bool is_summed = project_routes(op, scratch, context);
    if (is_summed) return;
  }
  with_half_type(op.input.dtype, [&](auto type) {
    using T = decltype(type);
    const bool adds_bias = op.down_bias.present && !adds_down_bias(scratch.schedule);
    const auto kernel = adds_bias ? sum_products<T, true> : sum_products<T, false>;
    launch(kernel, op.M * ceil_div(op.H, kSumWidth), kSumThreads, context, op, scratch.products);
  });
}

}  // namespace

const Kernel quantized_experts = knows_revision(2, kernel_of<QuantizedExperts, Scratch, run>());

}  // namespace opyard::nvidia
