#include "generated/ops/quantized_linear.h"

#include "platforms/cpu/gemm/slab.h"
#include "platforms/cpu/parallel.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Scratch {
  const QuantizedLinear& op;
  Workspace& workspace;
  uint16_t* reordered = workspace.take<uint16_t>(op.order.present ? op.rows * op.K : 0);
};

// The input, with its channels in the order that the weights were packed in.
template <class T>
const T* input_in_order(const QuantizedLinear& op, const Scratch& scratch, int threads) {
  const T* input = op.input.as<T>();
  if (!op.order.present) return input;
  T* reordered = reinterpret_cast<T*>(scratch.reordered);
  parallel_for(threads, op.rows, [&](int64_t row) {
    reorder(input + row * op.K, op.order.as<uint32_t>(), op.K, reordered + row * op.K);
  });
  return reordered;
}

// Computes one panel's outputs, for `count` rows from `first` on.
template <class T>
void multiply(const QuantizedLinear& op, PanelMultiplier<T> multiplier, const T* input,
              int64_t first, int count, int64_t panel) {
  const T* rows[kMaxRows];
  for (int r = 0; r < count; ++r) rows[r] = input + (first + r) * op.K;
  alignas(64) Sums sums[kMaxRows];
  multiplier(Panels(op.packed), 0, panel, op.layout.group_size, rows, count, sums);

  const int64_t start = panel * kPanelWidth, end = lesser(start + kPanelWidth, op.N);
  for (int64_t n = start; n < end; n += kLanes) {
    const Floats bias = op.bias.present ? load(op.bias.as<T>() + n, end - n) : Floats{};
    for (int r = 0; r < count; ++r) {
      store(op.out.as<T>() + (first + r) * op.N + n, load(sums[r] + n - start) + bias, end - n);
    }
  }
}

void run(const QuantizedLinear& op, const Scratch& scratch, const Context& context) {
  with_half_type(op.input.dtype, [&](auto type) {
    const int threads = threads_for(context, op.N * op.K);
    const auto* input = input_in_order<decltype(type)>(op, scratch, threads);
    // The blocks of rows are about equal, since each costs a pass over the weights.
    const int64_t blocks = ceil_div(op.rows, kMaxRows);
    const auto multiplier = panel_multiplier<decltype(type)>(op.layout.format);
    parallel_for(threads, blocks * op.panels, [&](int64_t task) {
      const int64_t block = task / op.panels, panel = task % op.panels;
      const int64_t first = op.rows * block / blocks, end = op.rows * (block + 1) / blocks;
      multiply(op, multiplier, input, first, end - first, panel);
    });
  });
}

}  // namespace

const Kernel quantized_linear = kernel_of<QuantizedLinear, Scratch, run>();

}  // namespace opyard::OPYARD_TARGET
