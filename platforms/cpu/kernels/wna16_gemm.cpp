#include "generated/ops/wna16_gemm.h"

#include "platforms/cpu/gemm/slab.h"
#include "platforms/cpu/parallel.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Scratch {
  const Wna16Gemm& op;
  Workspace& workspace;
  uint16_t* reordered = workspace.take<uint16_t>(op.order.present * op.rows * op.K);
};

template <class T>
void multiply(const Wna16Gemm& op, const T* input, int64_t first, int count, int64_t panel) {
  const T* rows[kMaxRows];
  for (int r = 0; r < count; ++r) rows[r] = input + (first + r) * op.K;
  alignas(64) Sums sums[kMaxRows];
  multiply_panel(CpuPanels(op.packed), 0, panel, op.group_size, op.bit, rows, count, sums);

  const int64_t start = panel * kPanelWidth, end = lesser(start + kPanelWidth, op.N);
  for (int64_t n = start; n < end; n += kLanes) {
    const Floats bias = op.bias.present ? load(op.bias.as<T>() + n, end - n) : Floats{};
    for (int r = 0; r < count; ++r) {
      store(op.out.as<T>() + (first + r) * op.N + n, load(sums[r] + n - start) + bias, end - n);
    }
  }
}

void run(const Wna16Gemm& op, const Scratch& scratch, const Context& context) {
  with_half_type(op.input.dtype, [&](auto type) {
    using T = decltype(type);
    const int threads = threads_for(context, op.N * op.K);
    T* const input = op.order.present ? reinterpret_cast<T*>(scratch.reordered) : op.input.as<T>();
    parallel_for(threads, op.order.present * op.rows, [&](int64_t m) {
      reorder(op.input.as<T>() + m * op.K, op.order.as<uint32_t>(), op.K, input + m * op.K);
    });
    // Blocks of rows are even, since each costs a pass over the weights.
    const int64_t blocks = ceil_div(op.rows, kMaxRows);
    parallel_for(threads, blocks * op.panels, [&](int64_t task) {
      const int64_t block = task / op.panels, first = op.rows * block / blocks;
      multiply(op, input, first, op.rows * (block + 1) / blocks - first, task % op.panels);
    });
  });
}

}  // namespace

const Kernel wna16_gemm = kernel_of<Wna16Gemm, Scratch, run>();

}  // namespace opyard::OPYARD_TARGET
