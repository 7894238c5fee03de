#include "generated/ops/gemm.h"

#include "platforms/ascend/array.h"

namespace opyard::ascend {
namespace {

// In float32, since a product of halves is rounded to a half.
void steps(const Gemm& op, Sequence& sequence) {
  if (op.out.count() == 0) return;
  const Array a(sequence, op.a), b(sequence, op.b), out(sequence, op.out);
  const Array sums =
      op.K > 0 ? matmul(a.to_float(), b.to_float()) : zeros(sequence, DType::float32, out.sizes());
  sums *= op.alpha;
  if (op.c.present && op.beta != 0) sums += Array(sequence, op.c).to_float() * op.beta;
  out.assign(sums);
}

}  // namespace

const Kernel gemm = kernel_of_steps<Gemm, steps>();

}  // namespace opyard::ascend
