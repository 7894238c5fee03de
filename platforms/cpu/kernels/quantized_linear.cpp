#include "generated/ops/quantized_linear.h"

#include "platforms/cpu/gemm/projection.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Scratch {
  const QuantizedLinear& op;
  Workspace& workspace;
  bool rounds = op.activations == QuantizedLinear::Activations::int8;
  uint8_t* prepared = workspace.take<uint8_t>(op.rows * prepared_row_bytes(op.K, op.order, rounds));
};

// Writes `width` outputs of one panel from `start` on, for `count` rows from `first` on.
template <class T>
void write_outputs(const QuantizedLinear& op, const Sums* sums, int64_t first, int count,
                   int64_t start, int width) {
  const int64_t end = lesser(start + width, op.N);
  for (int r = 0; r < count; ++r) {
    T* const out = op.out.as<T>() + (first + r) * op.N;
    for (int64_t n = start; n < end; n += kLanes) {
      const Floats bias = op.bias.present ? load(op.bias.as<T>() + n, end - n) : Floats{};
      store(out + n, load(sums[r] + n % kPanelWidth) + bias, end - n);
    }
  }
}

template <class T>
void run_as(const QuantizedLinear& op, const Scratch& scratch, const Context& context) {
  const Projection<T> projection(op.packed, op.layout, op.order, scratch.rounds, op.input.dtype);
  const auto input = [&](int64_t row) { return op.input.as<T>() + row * op.K; };
  const auto prepared = [&](int64_t row) {
    return scratch.prepared + row * projection.row_bytes();
  };
  const bool is_prepared = projection.row_bytes() > 0;
  if (is_prepared) {
    parallel_for(threads_for(context, op.rows * op.K), op.rows,
                 [&](int64_t row) { projection.prepare(input(row), 0, prepared(row)); });
  }

  // The runner lays its weights out in the order in which a step reads them.
  prefetch_while_idle(op.packed.as<uint8_t>() + op.packed.count() * op.packed.item_size());

  const int threads = threads_for(context, op.N * op.K);
  if (cpu_schedule::tasks_in_a_panel(op.rows, op.panels, scratch.rounds, threads) > 1) {
    return parallel_for(threads, ceil_div(op.N, kQuarterWidth), [&](int64_t task) {
      const int64_t start = task * kQuarterWidth;
      alignas(64) Sums sums;
      projection.multiply_quarter(start / kPanelWidth, start % kPanelWidth, prepared(0), &sums);
      write_outputs<T>(op, &sums, 0, 1, start, kQuarterWidth);
    });
  }

  // The blocks of rows are about equal, since each costs a pass over the weights.
  const int64_t blocks = ceil_div(op.rows, kMaxRows);
  parallel_for(threads, blocks * op.panels, [&](int64_t task) {
    const int64_t block = task / op.panels, panel = task % op.panels;
    const int64_t first = op.rows * block / blocks;
    const int count = op.rows * (block + 1) / blocks - first;
    const void* rows[kMaxRows] = {};
    for (int r = 0; r < count; ++r) {
      rows[r] = is_prepared ? static_cast<const void*>(prepared(first + r)) : input(first + r);
    }
    alignas(64) Sums sums[kMaxRows];
    projection.multiply(0, panel, rows, count, sums);
    write_outputs<T>(op, sums, first, count, panel * kPanelWidth, kPanelWidth);
  });
}

void run(const QuantizedLinear& op, const Scratch& scratch, const Context& context) {
  with_half_type(op.input.dtype, [&](auto type) { run_as<decltype(type)>(op, scratch, context); });
}

}  // namespace

const Kernel quantized_linear = knows_revision(2, kernel_of<QuantizedLinear, Scratch, run>());

}  // namespace opyard::OPYARD_TARGET
