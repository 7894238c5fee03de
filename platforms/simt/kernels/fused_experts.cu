// Sorts the routes into tiles, takes each tile through the two projections, and sums by token.

#include "generated/ops/fused_experts.h"

#include "platforms/simt/chunk.h"
#include "platforms/simt/gemm/panel_gemm.h"
#include "platforms/simt/route_sort.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Buffers {
  RouteSort::Outputs plan;
  uint16_t* activations;  // [routes, I]
  float* products;        // [routes, H]
};

struct Scratch {
  const FusedExperts& op;
  Workspace& workspace;
  int64_t tiles = (op.routes + lesser(op.routes, op.E) * (kTileRows - 1)) / kTileRows;
  RouteSort sort{op.topk_ids, op.expert_map, op.E, kTileRows, workspace};
  Buffers buffers{{workspace.take<int32_t>(tiles * kTileRows), workspace.take<int32_t>(tiles),
                   workspace.take<int32_t>(1), tiles * kTileRows, tiles},
                  workspace.take<uint16_t>(op.routes * op.I),
                  workspace.take<float>(op.routes * op.H)};
};

template <class T, bool kGated>
__global__ void project(const FusedExperts op, const DevicePanels weights, const Buffers buffers) {
  begin_kernel();
  T* activations = reinterpret_cast<T*>(buffers.activations);
  const int group_size = kGated ? op.gate_up_group_size : op.down_group_size;
  const int32_t* orders = (kGated ? op.gate_up_order : op.down_order).template as<int32_t>();
  for (int64_t task = blockIdx.x; task < buffers.plan.blocks * weights.count; task += gridDim.x) {
    const int64_t tile = task / weights.count, panel = task % weights.count;
    const int32_t expert = buffers.plan.block_experts[tile];
    if (expert < 0) return;  // as are all the later tiles
    const int32_t* routes = buffers.plan.sorted + tile * kTileRows;
    multiply_panel<T>(
        PackedPanel{weights, expert, panel, int(op.bit), group_size, orders},
        [&](int r) -> const T* {
          if (routes[r] >= op.routes) return nullptr;
          return kGated ? op.input.row<T>(routes[r] / int32_t(op.top_k))
                        : activations + routes[r] * op.I;
        },
        [&](int r, int column, float a, float b) {
          const int64_t n = panel * kGateWidth + column;
          if (kGated) {
            activations[routes[r] * op.I + n] = from_float<T>(swiglu(a, b));
          } else if (2 * n < op.H) {
            float* pair = buffers.products + routes[r] * op.H + 2 * n;
            pair[0] = a, pair[1] = b;
          }
        });
  }
}

template <class T>
__global__ void sum_products(const FusedExperts op, const float* products, const ChunkGrid grid) {
  begin_kernel();
  grid.for_each([&](int64_t token, int64_t column, int64_t left) {
    Chunk sum{};
    for (int64_t route = token * op.top_k; route < (token + 1) * op.top_k; ++route) {
      if (expert_of(route, op.topk_ids, op.expert_map, op.E) < 0) continue;
      const float share = float_at(op.topk_weights.data, op.topk_weights.dtype, route);
      Chunk product = load(products + route * op.H + column, left);
      for (int i = 0; i < kChunk; ++i) sum[i] += share * product[i];
    }
    store(op.out.row<T>(token) + column, sum, left);
  });
}

void run(const FusedExperts& op, const Scratch& scratch, const Context& context) {
  const auto projection = [&](auto kernel, const DevicePanels weights) {
    const int64_t blocks = blocks_for(scratch.tiles * weights.count);
    launch(kernel, blocks, kThreads, context, op, weights, scratch.buffers);
  };
  with_half_type(op.input.dtype, [&](auto type) {
    using T = decltype(type);
    if (op.routes && op.E) {
      scratch.sort.run(scratch.buffers.plan, context);
      projection(project<T, true>, DevicePanels(op.gate_up));
      projection(project<T, false>, DevicePanels(op.down));
    }
    const ChunkGrid grid{op.M, op.H};
    launch(sum_products<T>, grid.blocks(), kThreads, context, op, scratch.buffers.products, grid);
  });
}

}  // namespace

const Kernel fused_experts = kernel_of<FusedExperts, Scratch, run>();

}  // namespace opyard::OPYARD_TARGET
