// Sorts the routes by expert, takes each expert's rows through two dense layers, and sums by token.

#include "generated/ops/unquantized_experts.h"

#include "platforms/cpu/activations.h"
#include "platforms/cpu/gemm/dense.h"
#include "platforms/cpu/parallel.h"
#include "platforms/cpu/sorted_routes.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Scratch {
  const UnquantizedExperts& op;
  Workspace& workspace;
  int32_t* starts = workspace.take<int32_t>(op.E);
  int32_t* ends = workspace.take<int32_t>(op.E);
  int32_t* sorted = workspace.take<int32_t>(op.routes);
  int32_t* places = workspace.take<int32_t>(op.routes);  // in `sorted`, or -1 if dropped
  RouteBlock* blocks =
      workspace.take<RouteBlock>(max_route_blocks(op.E, op.routes, dense::kTaskRows));
  // These two have a row for each sorted route, and serve both projections in turn.
  uint16_t* inputs = workspace.take<uint16_t>(op.routes * greater(op.H, op.I));
  float* products = workspace.take<float>(op.routes * greater(op.H, op.W));
};

Tensor matrix(void* data, DType dtype, int64_t rows, int64_t columns) {
  return {true, data, dtype, Device{}, 2, {rows, columns}, {columns, 1}};
}

// Fills scratch.products from scratch.inputs.
template <class T>
void project(const Tensor& weights, const Tensor& biases, const Scratch& scratch, int64_t blocks,
             int threads) {
  const int64_t outputs = weights.shape[1], channels = weights.shape[2];
  const int64_t tasks_per_block = dense::task_count(1, outputs);
  parallel_for(threads, blocks * tasks_per_block, [&](int64_t task) {
    const auto [expert, first, rows] = scratch.blocks[task / tasks_per_block];
    const Tensor input = matrix(scratch.inputs + first * channels, weights.dtype, rows, channels);
    const Tensor weight =
        matrix(weights.as<T>() + expert * outputs * channels, weights.dtype, outputs, channels);
    const Tensor out = matrix(scratch.products + first * outputs, DType::float32, rows, outputs);
    Tensor bias{};
    if (biases.present) bias = matrix(biases.row<T>(expert), biases.dtype, 1, outputs);
    dense::run_task<T>({input, weight, bias, out, rows, outputs, channels}, task % tasks_per_block);
  });
}

template <class T>
void sum_routes(const UnquantizedExperts& op, const Scratch& scratch, int64_t token) {
  for (int64_t i = 0; i < op.H; i += kLanes) {
    Floats total{};
    for (int64_t route = token * op.top_k; route < (token + 1) * op.top_k; ++route) {
      if (scratch.places[route] < 0) continue;
      const Floats product = load(scratch.products + scratch.places[route] * op.H + i, op.H - i);
      total = multiply_add(product, splat(op.topk_weights.as<float>()[route]), total);
    }
    store(op.out.row<T>(token) + i, total, op.H - i);
  }
}

template <class T>
void run_as(const UnquantizedExperts& op, const Scratch& scratch, const Context& context) {
  const Tensor no_expert_map{};
  const int32_t kept = sort_routes(op.topk_ids, no_expert_map, op.E, /*block=*/1, scratch.starts,
                                   scratch.ends, scratch.sorted);
  const int64_t blocks =
      cut_into_blocks(op.E, scratch.starts, scratch.ends, dense::kTaskRows, scratch.blocks);
  const int threads = threads_for(context, op.H * op.I);
  T* const inputs = reinterpret_cast<T*>(scratch.inputs);

  std::fill_n(scratch.places, op.routes, -1);
  parallel_for(threads, kept, [&](int64_t place) {
    const int32_t route = scratch.sorted[place];
    scratch.places[route] = place;
    std::copy_n(op.input.row<T>(route / op.top_k), op.H, inputs + place * op.H);
  });
  project<T>(op.gate_up, op.gate_up_bias, scratch, blocks, threads);
  parallel_for(threads, kept, [&](int64_t place) {
    const float* gate = scratch.products + place * op.W;
    for (int64_t i = 0; i < op.I; i += kLanes) {
      const int64_t left = op.I - i;
      const Floats activation =
          activate_expert(op, load(gate + i, left), load(gate + op.I + i, left));
      store(inputs + place * op.I + i, activation, left);
    }
  });
  project<T>(op.down, op.down_bias, scratch, blocks, threads);
  parallel_for(threads, op.M, [&](int64_t token) { sum_routes<T>(op, scratch, token); });
}

void run(const UnquantizedExperts& op, const Scratch& scratch, const Context& context) {
  with_half_type(op.input.dtype, [&](auto type) { run_as<decltype(type)>(op, scratch, context); });
}

}  // namespace

const Kernel unquantized_experts = kernel_of<UnquantizedExperts, Scratch, run>();

}  // namespace opyard::OPYARD_TARGET
