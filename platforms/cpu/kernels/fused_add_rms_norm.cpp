#include "generated/ops/fused_add_rms_norm.h"

#include "platforms/cpu/normalize.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {
namespace {

void run(const FusedAddRmsNorm& op, const Context& context) {
  const Floats scale = splat(op.residual_scale);
  with_float_type(op.input.dtype, [&](auto type) {
    using T = decltype(type);
    parallel_for(threads_for(context, op.rows * op.H), op.rows, [&](int64_t row) {
      const T *a = op.input.row<T>(row), *b = op.residual.row<T>(row);
      T* sum = op.residual_out.row<T>(row);
      for (int64_t i = 0, left = op.H; left > 0; i += kLanes, left -= kLanes) {
        store(sum + i, multiply_add(load(a + i, left), scale, load(b + i, left)), left);
      }
      normalize(sum, op.weight.as<T>(), op.eps, op.H, op.out.row<T>(row));
    });
  });
}

}  // namespace

const Kernel fused_add_rms_norm = knows_revision(2, kernel_of<FusedAddRmsNorm, run>());

}  // namespace opyard::OPYARD_TARGET
