#include "generated/ops/linear.h"

#include "platforms/ascend/weights.h"

namespace opyard::ascend {
namespace {

void steps(const Linear& op, Launcher& launcher) {
  if (op.out.count() == 0) return;
  const Array out(launcher, op.out), weight(launcher, op.weight);
  if (op.K > 0 && !op.bias.present && out.dtype == weight.dtype) {
    const Array rows = Array(launcher, op.input).reshape({op.rows, op.K});
    return out.assign(matmul(rows, weight.transpose()).view(out.sizes()));
  }

  // A product of halves is rounded to a half, so the weights are widened, a block at a time.
  const Array sums = zeros(launcher, DType::float32, {op.rows, op.N});
  if (op.K > 0) {
    const Array rows = Array(launcher, op.input).to_float().view({op.rows, op.K});
    for_blocks_of_rows(launcher, 1, op.N, [&](int64_t, int64_t first, int64_t outputs) {
      const Array block = weight.narrow(0, first, outputs).to_float();
      sums.narrow(1, first, outputs).assign(matmul(rows, block.transpose()));
    });
  }
  if (op.bias.present) sums += Array(launcher, op.bias).to_float();
  out.assign(sums.view(out.sizes()));
}

}  // namespace

const Kernel linear = kernel_of_steps<Linear, steps>();

}  // namespace opyard::ascend
