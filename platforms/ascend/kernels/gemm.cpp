#include "generated/ops/gemm.h"

#include "platforms/ascend/array.h"

namespace opyard::ascend {
namespace {

// In float32, since a product of halves is rounded to a half.
void steps(const Gemm& op, Launcher& launcher) {
  if (op.out.count() == 0) return;
  const Array a(launcher, op.a), b(launcher, op.b), out(launcher, op.out);
  const Array sums =
      op.K > 0 ? matmul(a.to_float(), b.to_float()) : zeros(launcher, DType::float32, out.sizes());
  sums *= op.alpha;
  if (op.c.present && op.beta != 0) sums += Array(launcher, op.c).to_float() * op.beta;
  out.assign(sums);
}

}  // namespace

const Kernel gemm = kernel_of_steps<Gemm, steps>();

}  // namespace opyard::ascend
