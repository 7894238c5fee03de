#include "generated/ops/quantized_linear.h"

#include "platforms/simt/gemm/panel_gemm.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class Format, class T>
__global__ void multiply(const QuantizedLinear op, const Panels weights) {
  begin_kernel();
  const int64_t tasks = ceil_div(op.rows, kTileRows) * op.panels;
  for (int64_t task = blockIdx.x; task < tasks; task += gridDim.x) {
    const int64_t first = task / op.panels * kTileRows, panel = task % op.panels;
    const auto finish = [&](int64_t row, int64_t n, float sum) {
      if (n >= op.N) return;
      if (op.bias.present) sum += to_float(op.bias.as<T>()[n]);
      op.out.as<T>()[row * op.N + n] = from_float<T>(sum);
    };
    multiply_panel<Format, T>(
        PackedPanel<Format, T>{weights, /*expert=*/0, panel, int(op.layout.group_size),
                               op.order.as<int32_t>()},
        [&](int r) {
          return first + r < op.rows ? op.input.as<T>() + (first + r) * op.K : nullptr;
        },
        [&](int r, int column, float even, float odd) {
          finish(first + r, panel * kPanelWidth + 2 * column, even);
          finish(first + r, panel * kPanelWidth + 2 * column + 1, odd);
        });
  }
}

void run(const QuantizedLinear& op, const Context& context) {
  const int64_t blocks = blocks_for(ceil_div(op.rows, kTileRows) * op.panels);
  with_format(SimtFormats{}, op.layout.format, [&](auto format) {
    with_half_type(op.input.dtype, [&](auto type) {
      launch(multiply<decltype(format), decltype(type)>, blocks, kThreads, context, op,
             Panels(op.packed));
    });
  });
}

}  // namespace

const Kernel quantized_linear = kernel_of<QuantizedLinear, run>();

}  // namespace opyard::OPYARD_TARGET
