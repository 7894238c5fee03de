#include "generated/ops/quantized_linear.h"

#include "platforms/ascend/weights.h"

namespace opyard::ascend {
namespace {

void steps(const QuantizedLinear& op, Sequence& sequence) {
  if (op.out.count() == 0) return;
  Array rows = Array(sequence, op.input).view({op.rows, op.K});
  if (op.order.present) {
    const Indices order(Array(sequence, op.order).view({op.K}), op.K);
    rows = rows.select(1, order.clamped);
    rows.fill_where(order.is_outside, 0);
  }
  const Weights weights(Array(sequence, op.packed), op.layout);
  const Array counts = full(sequence, DType::int64, {1}, op.rows);
  const Array sums = project(rows, weights, counts).narrow(1, 0, op.N);
  if (op.bias.present) sums += Array(sequence, op.bias).to_float();
  Array(sequence, op.out).view({op.rows, op.N}).assign(sums);
}

}  // namespace

const Kernel quantized_linear = kernel_of_steps<QuantizedLinear, steps>();

}  // namespace opyard::ascend
