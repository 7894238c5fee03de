#include "generated/ops/quantized_linear.h"

#include "platforms/simt/gemm/loops.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class Loop, class Format, class T>
__global__ void __launch_bounds__(kThreads, Loop::kBlocks)
    multiply(const QuantizedLinear op, const PackedWeights weights, const PanelTasks tasks) {
  if (!std::is_same_v<Loop, RowLoop>) begin_kernel();  // the row loop calls it later
  for (uint32_t number = blockIdx.x; number < tasks.count; number += gridDim.x) {
    const PanelTask task = tasks[number];
    const int64_t first = int64_t{task.tile} * Loop::kRows, panel = task.panel;
    const auto finish = [&](int64_t row, int64_t n, float sum) {
      if (n >= op.N) return;
      if (op.bias.present) sum += to_float(op.bias.as<T>()[n]);
      op.out.as<T>()[row * op.N + n] = from_float<T>(sum);
    };
    Loop::template multiply<Format, T>(
        PackedPanel<Format, T>(weights, /*expert=*/0, panel), task.part,
        [&](int r) {
          return first + r < op.rows ? op.input.as<T>() + (first + r) * op.K : nullptr;
        },
        [&](int r, int column, float even, float odd) {
          finish(first + r, panel * kPanelWidth + 2 * column, even);
          finish(first + r, panel * kPanelWidth + 2 * column + 1, odd);
        });
  }
}

template <class Loop>
void launch_loop(const QuantizedLinear& op, const Context& context) {
  const PackedWeights weights(op.packed, op.layout, op.order.as<int32_t>());
  const auto tasks = PanelTasks::of<Loop>(ceil_div(op.rows, Loop::kRows), weights);
  with_format(SimtFormats{}, op.layout.format, [&](auto format) {
    with_half_type(op.input.dtype, [&](auto type) {
      launch(multiply<Loop, decltype(format), decltype(type)>, blocks_for(tasks.count), kThreads,
             context, op, weights, tasks);
    });
  });
}

void run(const QuantizedLinear& op, const Context& context) {
  if (op.rows <= kFewRows) return launch_loop<RowLoop>(op, context);
  launch_loop<TileLoop>(op, context);
}

}  // namespace

const Kernel quantized_linear = kernel_of<QuantizedLinear, run>();

}  // namespace opyard::OPYARD_TARGET
