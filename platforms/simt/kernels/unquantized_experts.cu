// A warp computes one activation, or one output. No weights are shared between routes.

#include "generated/ops/unquantized_experts.h"

#include "platforms/simt/activations.h"
#include "platforms/simt/chunk.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Scratch {
  const UnquantizedExperts& op;
  Workspace& workspace;
  uint16_t* activations = workspace.take<uint16_t>(op.routes * op.I);
};

__device__ int32_t expert_for(const UnquantizedExperts& op, int64_t route) {
  const int64_t id = op.topk_ids.index(route);
  return 0 <= id && id < op.E ? id : -1;
}

// Every lane must call it.
template <class T>
__device__ float warp_dot(const T* a, const T* b, int64_t count) {
  float sum = 0;
  for (int64_t at = threadIdx.x % kWarpSize * kChunk; at < count; at += kWarpSize * kChunk) {
    Chunk x = load(a + at, count - at), y = load(b + at, count - at);
    for (int i = 0; i < kChunk; ++i) sum += x[i] * y[i];
  }
  return warp_sum(sum);
}

template <class T>
__global__ void activate(const UnquantizedExperts op, T* activations) {
  begin_kernel();
  const int64_t warps = all_threads() / kWarpSize;
  for (int64_t at = first_thread() / kWarpSize; at < op.routes * op.I; at += warps) {
    const int64_t route = at / op.I, expert = expert_for(op, route);
    if (expert < 0) continue;
    const T* input = op.input.row<T>(route / op.top_k);
    const T* gate_weights = op.gate_up.as<T>() + (expert * op.W + at % op.I) * op.H;
    const float gate = warp_dot(input, gate_weights, op.H);
    const float up = warp_dot(input, gate_weights + op.I * op.H, op.H);
    if (threadIdx.x % kWarpSize == 0) {
      activations[at] = activate_expert<T>(op, expert, at % op.I, gate, up);
    }
  }
}

template <class T>
__global__ void sum_routes(const UnquantizedExperts op, const T* activations) {
  begin_kernel();
  const int64_t warps = all_threads() / kWarpSize;
  for (int64_t at = first_thread() / kWarpSize; at < op.M * op.H; at += warps) {
    const int64_t token = at / op.H, column = at % op.H;
    float total = 0;
    for (int64_t route = token * op.top_k; route < (token + 1) * op.top_k; ++route) {
      const int64_t expert = expert_for(op, route);
      if (expert < 0) continue;
      const T* weights = op.down.as<T>() + (expert * op.H + column) * op.I;
      float product = warp_dot(activations + route * op.I, weights, op.I);
      if (op.down_bias.present) product += to_float(op.down_bias.row<T>(expert)[column]);
      total += op.topk_weights.as<float>()[route] * product;
    }
    if (threadIdx.x % kWarpSize == 0) op.out.row<T>(token)[column] = from_float<T>(total);
  }
}

void run(const UnquantizedExperts& op, const Scratch& scratch, const Context& context) {
  require_index_type(op.topk_ids.dtype);
  const auto blocks = [](int64_t warps) { return blocks_for(ceil_div(warps, kWarps)); };
  with_half_type(op.input.dtype, [&](auto type) {
    using T = decltype(type);
    T* const activations = reinterpret_cast<T*>(scratch.activations);
    const T* const finished = activations;
    launch(activate<T>, blocks(op.routes * op.I), kThreads, context, op, activations);
    launch(sum_routes<T>, blocks(op.M * op.H), kThreads, context, op, finished);
  });
}

}  // namespace

const Kernel unquantized_experts = kernel_of<UnquantizedExperts, Scratch, run>();

}  // namespace opyard::OPYARD_TARGET
