#include "generated/ops/fused_experts.h"

#include "platforms/nvidia/gemm/projection.h"
#include "platforms/simt/chunk.h"

namespace opyard::nvidia {
namespace {

// How a route's result waits for the sum. In float16 it could overflow before it is weighted.
template <class T>
using Product = std::conditional_t<std::is_same_v<T, BFloat16>, T, float>;

Schedule schedule_of(const FusedExperts& op) {
  const int64_t stride = op.input.strides[0];
  const bool aligned = reinterpret_cast<uintptr_t>(op.input.data) % 16 == 0 && stride % 8 == 0 &&
                       stride <= UINT32_MAX;
  const bool slabs =
      aligned && fits_slabs(op.H, op.gate_up_group_size) && fits_slabs(op.I, op.down_group_size);
  return experts_schedule(op.M, op.routes, op.E, slabs, gpu_at(op.input.device.index));
}

struct Scratch {
  const FusedExperts& op;
  Workspace& workspace;
  Schedule schedule = schedule_of(op);
  int64_t padded = op.routes + lesser(op.routes, op.E) * (schedule.tile - 1);
  int64_t blocks = schedule.planned ? padded / schedule.tile : op.routes;
  RouteSort sort{op.topk_ids, op.expert_map, op.E, schedule.tile, workspace};
  RouteSort::Outputs plan{workspace.take<int32_t>(blocks * schedule.tile),
                          workspace.take<int32_t>(blocks),
                          workspace.take<int32_t>(1),
                          blocks * schedule.tile,
                          blocks,
                          /*grain=*/schedule.tile % 16 ? 0 : 16};
  // These have a row for each route.
  uint16_t* gated = workspace.take<uint16_t>(op.routes * op.I);
  uint16_t* reordered_input = workspace.take<uint16_t>(op.gate_up_order.present * op.routes * op.H);
  uint16_t* reordered_gated = workspace.take<uint16_t>(op.down_order.present * op.routes * op.I);
  bool rounds = op.input.dtype == DType::bfloat16;
  char* products = workspace.take<char>(op.routes * op.H * (rounds ? 2 : 4));
};

constexpr int kSumThreads = 128, kSumWidth = kChunk * kSumThreads;

// A block takes a token's kSumWidth columns.
template <class T>
__global__ void sum_products(const FusedExperts op, const char* products) {
  constexpr int kBatch = 8;
  using Products = Aligned<Product<T>>;
  const uint32_t across = ceil_div(op.H, kSumWidth), top_k = op.top_k, chunks = op.H / kChunk;
  const uint32_t token = blockIdx.x / across,
                 chunk = blockIdx.x % across * kSumThreads + threadIdx.x;
  const Products* mine = reinterpret_cast<const Products*>(products) + min(chunk, chunks - 1);
  begin_kernel();
  Chunk sum{};
  for (uint32_t first = token * top_k, end = first + top_k; first < end; first += kBatch) {
    // A dropped route's garbage is loaded and then ignored, so that no load waits for another.
    Products loaded[kBatch];
    for (uint32_t j = 0; j < kBatch; ++j) {
      if (first + j < end) loaded[j] = mine[uint64_t{first + j} * chunks];
    }
    const uint32_t route = first + threadIdx.x % kBatch;
    const float my_share =
        float_at(op.topk_weights.data, op.topk_weights.dtype, min(route, end - 1));
    const uint32_t kept =
        __ballot_sync(~0u, route < end && expert_of(route, op.topk_ids, op.expert_map, op.E) >= 0);
    for (int j = 0; j < kBatch; ++j) {
      const float share = __shfl_sync(~0u, my_share, j);
      for (int i = 0; i < kChunk && kept >> j & 1; ++i)
        sum[i] += to_float(loaded[j].values[i]) * share;
    }
  }
  if (chunk < chunks)
    store(op.out.as<T>() + token * op.out.strides[0] + chunk * kChunk, sum, kChunk);
}

void run(const FusedExperts& op, const Scratch& scratch, const Context& context) {
  if (op.routes && op.E) {
    Routes routes{op.topk_ids, op.expert_map, op.E};
    const auto projection = [&](const Tensor& weights, int group_size, Rows rows, Results out,
                                bool starts_early) {
      return Projection{
          DevicePanels(weights), op.input.dtype, int(op.bit), group_size, scratch.schedule,
          int32_t(op.routes),    scratch.plan,   rows,        out,        starts_early};
    };
    const Rows tokens{op.input.as<uint16_t>(), op.input.strides[0], uint32_t(op.top_k)};
    const Results gated{Results::activated, scratch.gated, uint32_t(op.I)};
    Results products{scratch.rounds ? Results::rounded : Results::float32, scratch.products,
                     uint32_t(op.H)};
    if (scratch.schedule.planned) scratch.sort.run(scratch.plan, context);
    project(projection(op.gate_up, op.gate_up_group_size, tokens, gated, false), routes,
            op.gate_up_order, scratch.reordered_input, context);
    const bool sums = sums_routes(op.M, op.routes, op.I, scratch.schedule) &&
                      reinterpret_cast<uintptr_t>(op.out.data) % 8 == 0;
    if (sums)
      routes.shares = op.topk_weights, products = {Results::rounded, op.out.data, uint32_t(op.H)};
    project(projection(op.down, op.down_group_size, {scratch.gated, op.I, 1}, products, true),
            routes, op.down_order, scratch.reordered_gated, context);
    if (sums) return;
  }
  with_half_type(op.input.dtype, [&](auto type) {
    launch(sum_products<decltype(type)>, op.M * ceil_div(op.H, kSumWidth), kSumThreads, context, op,
           scratch.products);
  });
}

}  // namespace

const Kernel fused_experts = kernel_of<FusedExperts, Scratch, run>();

}  // namespace opyard::nvidia
