#include "generated/ops/wna16_gemm.h"

#include "platforms/simt/gemm/panel_gemm.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
__global__ void multiply(const Wna16Gemm op, const DevicePanels weights) {
  begin_kernel();
  const int64_t tasks = ceil_div(op.rows, kTileRows) * op.panels;
  for (int64_t task = blockIdx.x; task < tasks; task += gridDim.x) {
    const int64_t first = task / op.panels * kTileRows, panel = task % op.panels;
    const auto finish = [&](int64_t row, int64_t n, float sum) {
      if (n >= op.N) return;
      if (op.bias.present) sum += to_float(op.bias.as<T>()[n]);
      op.out.as<T>()[row * op.N + n] = from_float<T>(sum);
    };
    multiply_panel<T>(
        PackedPanel{weights, 0, panel, int(op.bit), int(op.group_size), op.order.as<int32_t>()},
        [&](int r) {
          return first + r < op.rows ? op.input.as<T>() + (first + r) * op.K : nullptr;
        },
        [&](int r, int column, float even, float odd) {
          finish(first + r, panel * kPanelWidth + 2 * column, even);
          finish(first + r, panel * kPanelWidth + 2 * column + 1, odd);
        });
  }
}

void run(const Wna16Gemm& op, const Context& context) {
  const int64_t blocks = blocks_for(ceil_div(op.rows, kTileRows) * op.panels);
  with_half_type(op.input.dtype, [&](auto type) {
    launch(multiply<decltype(type)>, blocks, kThreads, context, op, DevicePanels(op.packed));
  });
}

}  // namespace

const Kernel wna16_gemm = kernel_of<Wna16Gemm, run>();

}  // namespace opyard::OPYARD_TARGET
