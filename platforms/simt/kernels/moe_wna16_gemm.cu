#include "generated/ops/moe_wna16_gemm.h"

#include "platforms/simt/gemm/loops.h"

namespace opyard::OPYARD_TARGET {
namespace {

// 64 outputs of weights that are not packed. Columns past the last output read that one again, and
// their sums are never written.
template <class Format, class T>
struct PlainPanel {
  static constexpr int kPieceStride = 1;

  const PlainWeights<Format>& all;
  int64_t expert, first_output;
  int group_channels;

  __device__ int channels() const { return all.groups * group_channels; }
  __device__ int group_size() const { return group_channels; }
  __device__ static bool is_reordered() { return false; }
  __device__ static int place(int k) { return k; }
  __device__ static uint32_t input_channel(int k) { return k; }
  __device__ static int code(const StepWeights<Format, T>& step, int k) {
    return code_at<Format::kBits>(step.codes, k);
  }

  __device__ StepWeights<Format, T> step(int column, int first_channel) const {
    const int64_t n = lesser(first_output + column, all.outputs - 1);
    const int64_t group = first_channel / group_channels;
    return {all.row(expert, n) + first_channel / 8 * Format::kBits,
            {all.scale(expert, n, group), uint32_t(all.zero(expert, n, group))}};
  }
};

__global__ void clear(uint16_t* output, int64_t count) {
  begin_kernel();
  for (int64_t at = first_thread(); at < count; at += all_threads()) output[at] = 0;
}

template <class Format, class T>
__global__ void __launch_bounds__(kThreads, TileLoop::kBlocks)
    multiply(const MoeWna16Gemm op, const PlainWeights<Format> weights) {
  begin_kernel();
  const int32_t* routes = op.sorted_token_ids.as<int32_t>();
  const int64_t panels = ceil_div(op.N, kPanelWidth);
  for (int64_t task = blockIdx.x; task < op.blocks * panels; task += gridDim.x) {
    const int64_t block = task / panels, first_output = task % panels * kPanelWidth;
    const int64_t expert = op.expert_ids.as<int32_t>()[block], start = block * op.block_size_m;
    if (start >= *op.num_tokens_post_pad.as<int32_t>() || expert < 0 || expert >= op.E) continue;
    int64_t end = start;
    while (end < lesser(start + op.block_size_m, op.L) && routes[end] < op.routes) ++end;

    for (int64_t first = start; first < end; first += TileLoop::kRows) {
      TileLoop::multiply<Format, T>(
          PlainPanel<Format, T>{weights, expert, first_output, int(op.group_size)}, PanelPart{},
          [&](int r) {
            const int32_t route = first + r < end ? routes[first + r] : -1;
            return route < 0 ? nullptr : op.input.row<T>(route / int32_t(op.top_k));
          },
          [&](int r, int column, float a, float b) {
            const int64_t route = routes[first + r], n = first_output + column;
            const float routing_weight =
                op.topk_weights.present ? op.topk_weights.as<float>()[route] : 1;
            T* out = op.output.as<T>() + route * op.N;
            if (n < op.N) out[n] = from_float<T>(a * routing_weight);
            if (n + kGateWidth < op.N) out[n + kGateWidth] = from_float<T>(b * routing_weight);
          });
    }
  }
}

template <class Format, class T>
void clear_and_multiply(const MoeWna16Gemm& op, const Context& context) {
  constexpr int kClearedPerThread = 8;
  const int64_t count = op.output.count();
  launch(clear, blocks_for(ceil_div(count, kClearedPerThread * kThreads)), kThreads, context,
         op.output.as<uint16_t>(), count);
  launch(multiply<Format, T>, blocks_for(op.blocks * ceil_div(op.N, kPanelWidth)), kThreads,
         context, op, PlainWeights<Format>(op.b_qweight, op.b_scales, op.b_qzeros));
}

void run(const MoeWna16Gemm& op, const Context& context) {
  if (op.output.count() == 0) return;
  with_integer_format(SimtFormats{}, op.bit, [&](auto format) {
    with_half_type(op.input.dtype, [&](auto type) {
      clear_and_multiply<decltype(format), decltype(type)>(op, context);
    });
  });
}

}  // namespace

const Kernel moe_wna16_gemm = kernel_of<MoeWna16Gemm, run>();

}  // namespace opyard::OPYARD_TARGET
