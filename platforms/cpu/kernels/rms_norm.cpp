#include "generated/ops/rms_norm.h"

#include "platforms/cpu/normalize.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {
namespace {

void run(const RmsNorm& op, const Context& context) {
  with_float_type(op.input.dtype, [&](auto type) {
    using T = decltype(type);
    parallel_for(threads_for(context, op.rows * op.H), op.rows, [&](int64_t row) {
      normalize(op.input.row<T>(row), op.weight.as<T>(), op.eps, op.H, op.out.row<T>(row));
    });
  });
}

}  // namespace

const Kernel rms_norm = kernel_of<RmsNorm, run>();

}  // namespace opyard::OPYARD_TARGET
