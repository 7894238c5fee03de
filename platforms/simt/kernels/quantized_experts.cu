// Sorts the routes into tiles, takes each tile through the two projections, and sums by token.
// Routes that are too few to share much are not sorted: each is a tile of one row.

#include "generated/ops/quantized_experts.h"

#include "platforms/simt/activations.h"
#include "platforms/simt/chunk.h"
#include "platforms/simt/gemm/loops.h"
#include "platforms/simt/route_sort.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Buffers {
  Plan plan;
  uint16_t* gated;  // [routes, I]
  float* products;  // [routes, H]
};

struct Scratch {
  const QuantizedExperts& op;
  Workspace& workspace;
  RouteSort sort{op.topk_ids, op.expert_map, op.E, TileLoop::kRows, workspace};
  Buffers buffers{
      Plan::take(workspace, most_blocks(op.routes, op.E, TileLoop::kRows), TileLoop::kRows),
      workspace.take<uint16_t>(op.routes * op.I), workspace.take<float>(op.routes * op.H)};
};

template <class Loop>
OPYARD_HOST_DEVICE int64_t count_tasks(const QuantizedExperts& op, const Panels& weights,
                                       const Plan& plan) {
  return PanelTask<Loop>::count(Loop::kRows == 1 ? op.routes : plan.blocks, weights);
}

// The gate-up projection if kGated, and else the down projection.
template <class Loop, class Format, class T, bool kGated>
__global__ void __launch_bounds__(kThreads, Loop::kBlocks)
    project(const QuantizedExperts op, const Panels weights, const Buffers buffers) {
  begin_kernel();
  T* gated = reinterpret_cast<T*>(buffers.gated);
  const int group_size = kGated ? op.gate_up_layout.group_size : op.down_layout.group_size;
  const int32_t* orders = kGated ? op.gate_up_order.as<int32_t>() : op.down_order.as<int32_t>();
  const int64_t tasks = count_tasks<Loop>(op, weights, buffers.plan);
  for (int64_t number = blockIdx.x; number < tasks; number += gridDim.x) {
    constexpr bool kIsSorted = Loop::kRows > 1;
    const PanelTask<Loop> task(number, weights);
    const int64_t tile = task.tile, panel = task.panel;
    const int32_t expert = kIsSorted ? buffers.plan.block_experts[tile]
                                     : expert_of(tile, op.topk_ids, op.expert_map, op.E);
    if (expert < 0) continue;
    const auto route = [&](int r) -> int32_t {
      return kIsSorted ? buffers.plan.sorted[tile * Loop::kRows + r] : tile;
    };
    Loop::template multiply<Format, T>(
        PackedPanel<Format, T>{weights, expert, panel, group_size, orders}, task.part,
        [&](int r) -> const T* {
          if (route(r) >= op.routes) return nullptr;
          if (kGated) return op.input.as<T>() + route(r) / int32_t(op.top_k) * op.input.strides[0];
          return gated + route(r) * op.I;
        },
        [&](int r, int column, float a, float b) {
          const int64_t n = panel * kGateWidth + column;
          if (kGated) {
            gated[route(r) * op.I + n] = activate_expert<T>(op, expert, n, a, b);
          } else if (2 * n < op.H) {
            float* pair = buffers.products + route(r) * op.H + 2 * n;
            if (op.down_bias.present) {
              a += to_float(op.down_bias.row<T>(expert)[2 * n]);
              b += to_float(op.down_bias.row<T>(expert)[2 * n + 1]);
            }
            pair[0] = a;
            pair[1] = b;
          }
        });
  }
}

template <class Loop, class T, bool kGated>
void launch_projection(const QuantizedExperts& op, const Buffers& buffers, const Context& context) {
  const Panels weights(kGated ? op.gate_up : op.down);
  const Layout& layout = kGated ? op.gate_up_layout : op.down_layout;
  with_format(SimtFormats{}, layout.format, [&](auto format) {
    launch(project<Loop, decltype(format), T, kGated>,
           blocks_for(count_tasks<Loop>(op, weights, buffers.plan)), kThreads, context, op, weights,
           buffers);
  });
}

template <class Loop, class T>
void launch_projections(const QuantizedExperts& op, const Buffers& buffers,
                        const Context& context) {
  launch_projection<Loop, T, /*kGated=*/true>(op, buffers, context);
  launch_projection<Loop, T, /*kGated=*/false>(op, buffers, context);
}

template <class T>
__global__ void sum_products(const QuantizedExperts op, const float* products,
                             const ChunkGrid grid) {
  begin_kernel();
  grid.for_each([&](int64_t token, int64_t column, int64_t left) {
    Chunk sum{};
    for (int64_t route = token * op.top_k; route < (token + 1) * op.top_k; ++route) {
      if (expert_of(route, op.topk_ids, op.expert_map, op.E) < 0) continue;
      const float routing_weight = float_at(op.topk_weights.data, op.topk_weights.dtype, route);
      Chunk product = load(products + route * op.H + column, left);
      for (int i = 0; i < kChunk; ++i) sum[i] += routing_weight * product[i];
    }
    store(op.out.row<T>(token) + column, sum, left);
  });
}

void run(const QuantizedExperts& op, const Scratch& scratch, const Context& context) {
  require_float_type(op.topk_weights.dtype);
  with_half_type(op.input.dtype, [&](auto type) {
    using T = decltype(type);
    if (op.routes <= greater(op.E, kFewRows)) {
      launch_projections<RowLoop, T>(op, scratch.buffers, context);
    } else if (op.E > 0) {
      scratch.sort.run(scratch.buffers.plan, context);
      launch_projections<TileLoop, T>(op, scratch.buffers, context);
    }
    const ChunkGrid grid{op.M, op.H};
    launch(sum_products<T>, grid.blocks(), kThreads, context, op, scratch.buffers.products, grid);
  });
}

}  // namespace

const Kernel quantized_experts = kernel_of<QuantizedExperts, Scratch, run>();

}  // namespace opyard::OPYARD_TARGET
