#include "generated/ops/quantized_linear.h"

#include "platforms/ascend/weights.h"

namespace opyard::ascend {
namespace {

void steps(const QuantizedLinear& op, Launcher& launcher) {
  if (op.out.count() == 0) return;
  Array rows = Array(launcher, op.input).view({op.rows, op.K});
  if (op.order.present) {
    const Indices order(Array(launcher, op.order).view({op.K}), op.K);
    rows = rows.select(1, order.clamped);
    rows.fill_where(order.is_outside, 0);
  }
  const Weights weights(Array(launcher, op.packed), op.layout);
  const Array counts = full(launcher, DType::int64, {1}, op.rows);
  const Array sums = project(rows, weights, counts).narrow(1, 0, op.N);
  if (op.bias.present) sums += Array(launcher, op.bias).to_float();
  Array(launcher, op.out).view({op.rows, op.N}).assign(sums);
}

}  // namespace

const Kernel quantized_linear = kernel_of_steps<QuantizedLinear, steps>();

}  // namespace opyard::ascend
