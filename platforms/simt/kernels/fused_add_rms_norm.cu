#include "generated/ops/fused_add_rms_norm.h"

#include "platforms/simt/normalize.h"

namespace opyard::OPYARD_TARGET {
namespace {

// A thread reads back only the sums that it wrote itself.
template <class T>
__global__ void add_and_normalize(const FusedAddRmsNorm op) {
  begin_kernel();
  const float scale = op.residual_scale;
  for (int64_t row = blockIdx.x; row < op.rows; row += gridDim.x) {
    const T *input = op.input.row<T>(row), *residual = op.residual.row<T>(row);
    T* sum = op.residual_out.row<T>(row);
    for_my_chunks(op.H, [&](int64_t at, int64_t left) {
      Chunk a = load(input + at, left), b = load(residual + at, left);
      for (int i = 0; i < kChunk; ++i) a[i] = a[i] * scale + b[i];
      store(sum + at, a, left);
    });
    normalize(sum, op.weight.as<T>(), op.eps, op.H, op.out.row<T>(row));
  }
}

void run(const FusedAddRmsNorm& op, const Context& context) {
  with_float_type(op.input.dtype, [&](auto type) {
    launch(add_and_normalize<decltype(type)>, blocks_for(op.rows), kThreads, context, op);
  });
}

}  // namespace

const Kernel fused_add_rms_norm = knows_revision(2, kernel_of<FusedAddRmsNorm, run>());

}  // namespace opyard::OPYARD_TARGET
