#include "generated/ops/moe_wna16_gemm.h"

#include "platforms/simt/gemm/panel_gemm.h"

namespace opyard::OPYARD_TARGET {
namespace {

// Columns past the last one read it again, and are never written.
struct PlainPanel {
  const Wna16& all;
  int64_t expert, first_column;
  int bit, group_size;

  __device__ int channels() const { return all.groups * group_size; }
  __device__ uint32_t channel(int k) const { return k; }
  __device__ int place(int k) const { return k * bit; }

  __device__ StepWeights step(int column, int first) const {
    const int64_t n = lesser(first_column + column, all.rows - 1), group = first / group_size;
    return {all.row(expert, n) + first / 8 * bit, all.scale(expert, n, group),
            all.zero(expert, n, group)};
  }
};

__global__ void clear(uint16_t* output, int64_t count) {
  begin_kernel();
  for (int64_t at = first_thread(); at < count; at += all_threads()) output[at] = 0;
}

template <class T>
__global__ void multiply(const MoeWna16Gemm op, const Wna16 weights) {
  begin_kernel();
  const int32_t* routes = op.sorted_token_ids.as<int32_t>();
  const int64_t panels = ceil_div(op.N, kPanelWidth);
  for (int64_t task = blockIdx.x; task < op.blocks * panels; task += gridDim.x) {
    const int64_t expert = op.expert_ids.as<int32_t>()[task / panels],
                  start = task / panels * op.block_size_m, left = task % panels * kPanelWidth;
    if (start >= *op.num_tokens_post_pad.as<int32_t>() || expert < 0 || expert >= op.E) continue;
    int64_t end = start;
    while (end < lesser(start + op.block_size_m, op.L) && routes[end] < op.routes) ++end;

    for (int64_t first = start; first < end; first += kTileRows) {
      multiply_panel<T>(
          PlainPanel{weights, expert, left, int(op.bit), int(op.group_size)},
          [&](int r) {
            const int32_t route = first + r < end ? routes[first + r] : -1;
            return route < 0 ? nullptr : op.input.row<T>(route / int32_t(op.top_k));
          },
          [&](int r, int column, float a, float b) {
            const int64_t route = routes[first + r], n = left + column;
            const float share = op.topk_weights.present ? op.topk_weights.as<float>()[route] : 1;
            T* out = op.output.as<T>() + route * op.N;
            if (n < op.N) out[n] = from_float<T>(a * share);
            if (n + kGateWidth < op.N) out[n + kGateWidth] = from_float<T>(b * share);
          });
    }
  }
}

void run(const MoeWna16Gemm& op, const Context& context) {
  const int64_t count = op.output.count();
  if (count == 0) return;
  launch(clear, blocks_for(ceil_div(count, 8 * kThreads)), kThreads, context,
         op.output.as<uint16_t>(), count);
  with_half_type(op.input.dtype, [&](auto type) {
    launch(multiply<decltype(type)>, blocks_for(op.blocks * ceil_div(op.N, kPanelWidth)), kThreads,
           context, op, Wna16(op.b_qweight, op.b_scales, op.b_qzeros, op.bit));
  });
}

}  // namespace

const Kernel moe_wna16_gemm = kernel_of<MoeWna16Gemm, run>();

}  // namespace opyard::OPYARD_TARGET
