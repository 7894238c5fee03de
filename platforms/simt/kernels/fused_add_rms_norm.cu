#include "generated/ops/fused_add_rms_norm.h"

#include "platforms/simt/normalize.h"

namespace opyard::OPYARD_TARGET {
namespace {

// A thread reads back only the sums that it wrote itself.
template <class T>
__global__ void add_and_normalize(const FusedAddRmsNorm op) {
  if (blockIdx.x == 0) {
    for_my_chunks(op.H, [&](int64_t at, int64_t) { prefetch_line_to_l2(op.weight.as<T>() + at); });
  }
  begin_kernel();
  const float scale = op.residual_scale;
  for (int64_t row = blockIdx.x; row < op.rows; row += gridDim.x) {
    const T *input = op.input.row<T>(row), *residual = op.residual.row<T>(row);
    T* sum = op.residual_out.row<T>(row);
    const auto add = [&](int64_t at, Chunk a, Chunk b) {
      for (int i = 0; i < kChunk; ++i) a[i] = a[i] * scale + b[i];
      store(sum + at, a, op.H - at);
      return Loading<T>::of(a);
    };
    HeldChunks<T> held(input, op.H);
    const HeldChunks<T> held_residual(residual, op.H), held_weights(op.weight.as<T>(), op.H);
    for (int i = 0; i < held.kCount; ++i) {
      if (held.column(i) >= op.H) break;
      held.chunks[i] = add(held.column(i), held.chunks[i].read(), held_residual.chunks[i].read());
    }
    const auto add_loaded = [&](int64_t at, int64_t left) {
      add(at, load(input + at, left), load(residual + at, left));
    };
    for_my_chunks(op.H, add_loaded, held.kWidth);
    normalize(held, sum, held_weights, op.weight.as<T>(), op.eps, op.H, op.out.row<T>(row));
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
