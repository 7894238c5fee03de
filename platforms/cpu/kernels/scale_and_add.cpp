#include "generated/ops/scale_and_add.h"

#include "platforms/cpu/parallel.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {
namespace {

float factor_of(const ScaleAndAdd& op, int64_t row) {
  float factor = op.scale;
  if (!op.gate.present) return factor;
  with_float_type(op.gate.dtype, [&](auto type) {
    factor *= sigmoid(load(op.gate.row<decltype(type)>(row), 1))[0];
  });
  return factor;
}

template <class T, class Out>
void combine(const ScaleAndAdd& op, int64_t row, Out* out) {
  const Floats factor = splat(factor_of(op, row));
  const T* in = op.input.row<T>(row);
  const T* addend = op.addend.present ? op.addend.row<T>(row) : nullptr;
  for (int64_t i = 0, left = op.H; left > 0; i += kLanes, left -= kLanes) {
    const Floats x = load(in + i, left);
    store(out + i, addend ? multiply_add(x, factor, load(addend + i, left)) : x * factor, left);
  }
}

void run(const ScaleAndAdd& op, const Context& context) {
  with_float_type(op.input.dtype, [&](auto type) {
    using T = decltype(type);
    parallel_for(threads_for(context, op.rows * op.H), op.rows, [&](int64_t row) {
      if (op.out.dtype == DType::float32) {
        combine<T>(op, row, op.out.row<float>(row));
      } else {
        combine<T>(op, row, op.out.row<T>(row));
      }
    });
  });
}

}  // namespace

const Kernel scale_and_add = kernel_of<ScaleAndAdd, run>();

}  // namespace opyard::OPYARD_TARGET
