#include "generated/ops/rms_norm.h"

#include "platforms/simt/normalize.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
__global__ void normalize_rows(const RmsNorm op) {
  begin_kernel();
  for (int64_t row = blockIdx.x; row < op.rows; row += gridDim.x) {
    normalize(op.input.row<T>(row), op.weight.as<T>(), op.eps, op.H, op.out.row<T>(row));
  }
}

void run(const RmsNorm& op, const Context& context) {
  with_float_type(op.input.dtype, [&](auto type) {
    launch(normalize_rows<decltype(type)>, blocks_for(op.rows), kThreads, context, op);
  });
}

}  // namespace

const Kernel rms_norm = kernel_of<RmsNorm, run>();

}  // namespace opyard::OPYARD_TARGET
