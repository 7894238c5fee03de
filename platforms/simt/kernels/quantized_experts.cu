// Sorts the routes into tiles, takes each tile through the two projections, and sums by token.
// Routes that are too few to share much are not sorted. Each is then a tile of one row, and the
// down projection adds up a token's routes itself.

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

// The gate-up projection if kGated, and else the down projection.
template <class Loop, class Format, class T, bool kGated>
__global__ void __launch_bounds__(kThreads, Loop::kBlocks)
    project(const QuantizedExperts op, const PackedWeights weights, const PanelTasks tasks,
            const Buffers buffers, const Divisor by_top_k) {
  begin_kernel();
  T* gated = reinterpret_cast<T*>(buffers.gated);
  for (uint32_t number = blockIdx.x; number < tasks.count; number += gridDim.x) {
    constexpr bool kIsSorted = Loop::kRows > 1;
    const PanelTask task = tasks[number];
    const int64_t tile = task.tile, panel = task.panel;
    const int32_t expert = kIsSorted ? buffers.plan.block_experts[tile]
                                     : expert_of(tile, op.topk_ids, op.expert_map, op.E);
    if (expert < 0) continue;
    const auto route = [&](int r) -> int32_t {
      return kIsSorted ? buffers.plan.sorted[tile * Loop::kRows + r] : tile;
    };
    Loop::template multiply<Format, T>(
        PackedPanel<Format, T>(weights, expert, panel), task.part,
        [&](int r) -> const T* {
          if (route(r) >= op.routes) return nullptr;
          if (kGated) return op.input.as<T>() + by_top_k.quotient(route(r)) * op.input.strides[0];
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

// A block takes one part of a panel for one token, and its teams share out the token's routes.
template <class Format, class T>
__global__ void __launch_bounds__(kThreads, RowLoop::kBlocks)
    project_down_and_sum(const QuantizedExperts op, const PackedWeights weights,
                         const PanelTasks tasks, const T* gated, const Divisor by_top_k) {
  const auto expert_at = [&](int64_t route) {
    return expert_of(route, op.topk_ids, op.expert_map, op.E);
  };
  const auto weight_at = [&](int64_t route) {
    return float_at(op.topk_weights.data, op.topk_weights.dtype, route);
  };
  const RowLoop::Teams all(tasks.parts);
  const int top_k = op.top_k, teams = by_top_k.quotient(all.count),
            rank = by_top_k.quotient(all.mine);
  for (uint32_t number = blockIdx.x; number < tasks.count; number += gridDim.x) {
    const PanelTask task = tasks[number];
    const int64_t token = task.tile, route = token * top_k + by_top_k.remainder(all.mine);
    const int32_t expert = rank < teams ? expert_at(route) : -1;
    const RowLoop::Share<T> share{expert < 0 ? nullptr : gated + route * op.I, weight_at(route),
                                  rank, teams};
    const auto finish = [&](int /*row*/, int column, float even, float odd) {
      const int64_t n = int64_t{task.panel} * kPanelWidth + 2 * column;
      if (n >= op.H) return;
#pragma unroll 1
      for (int k = 0; k < top_k && op.down_bias.present; ++k) {
        const int32_t biased = expert_at(token * top_k + k);
        if (biased < 0) continue;
        const T* biases = op.down_bias.as<T>() + biased * op.down_bias.strides[0] + n;
        even += weight_at(token * top_k + k) * to_float(biases[0]);
        odd += weight_at(token * top_k + k) * to_float(biases[1]);
      }
      T* out = op.out.as<T>() + token * op.out.strides[0] + n;
      out[0] = from_float<T>(even);
      out[1] = from_float<T>(odd);
    };
    const PackedPanel<Format, T> panel(weights, greater(expert, 0), task.panel);
    RowLoop::add_up(panel, share, task.part, finish);
  }
}

PackedWeights gate_up_weights(const QuantizedExperts& op) {
  return {op.gate_up, op.gate_up_layout, op.gate_up_order.as<int32_t>()};
}
PackedWeights down_weights(const QuantizedExperts& op) {
  return {op.down, op.down_layout, op.down_order.as<int32_t>()};
}

template <class Loop, class T, bool kGated>
void launch_projection(const QuantizedExperts& op, const Buffers& buffers, const Context& context) {
  const PackedWeights weights = kGated ? gate_up_weights(op) : down_weights(op);
  const Layout& layout = kGated ? op.gate_up_layout : op.down_layout;
  const auto tasks =
      PanelTasks::of<Loop>(Loop::kRows == 1 ? op.routes : buffers.plan.blocks, weights);
  with_format(SimtFormats{}, layout.format, [&](auto format) {
    launch(project<Loop, decltype(format), T, kGated>, blocks_for(tasks.count), kThreads, context,
           op, weights, tasks, buffers, Divisor(op.top_k));
  });
}

bool has_few_routes(const QuantizedExperts& op) {
  return 0 < op.routes && op.routes <= greater(op.E, kFewRows) && op.top_k <= RowLoop::kLeastTeams;
}

template <class T>
void run_unsorted(const QuantizedExperts& op, const Buffers& buffers, const Context& context) {
  launch_projection<RowLoop, T, /*kGated=*/true>(op, buffers, context);
  const PackedWeights weights = down_weights(op);
  const auto tasks = PanelTasks::of<RowLoop>(op.M, weights);
  with_format(SimtFormats{}, op.down_layout.format, [&](auto format) {
    launch(project_down_and_sum<decltype(format), T>, blocks_for(tasks.count), kThreads, context,
           op, weights, tasks, reinterpret_cast<const T*>(buffers.gated), Divisor(op.top_k));
  });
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
    if (has_few_routes(op)) return run_unsorted<T>(op, scratch.buffers, context);
    if (op.routes > 0 && op.E > 0) {
      scratch.sort.run(scratch.buffers.plan, context);
      launch_projection<TileLoop, T, /*kGated=*/true>(op, scratch.buffers, context);
      launch_projection<TileLoop, T, /*kGated=*/false>(op, scratch.buffers, context);
    }
    const ChunkGrid grid{op.M, op.H};
    launch(sum_products<T>, grid.blocks(), kThreads, context, op, scratch.buffers.products, grid);
  });
}

}  // namespace

const Kernel quantized_experts = kernel_of<QuantizedExperts, Scratch, run>();

}  // namespace opyard::OPYARD_TARGET
