#include "generated/ops/silu_and_mul.h"

#include "platforms/cpu/parallel.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
void activate(const T* gate, const T* up, int64_t width, T* out) {
  for (int64_t i = 0; i < width; i += kLanes) {
    store(out + i, swiglu(load(gate + i, width - i), load(up + i, width - i)), width - i);
  }
}

void run(const SiluAndMul& op, const Context& context) {
  with_float_type(op.input.dtype, [&](auto type) {
    using T = decltype(type);
    parallel_for(threads_for(context, op.rows * op.W), op.rows, [&](int64_t row) {
      const T* gate = op.input.row<T>(row);
      activate(gate, gate + op.I, op.I, op.out.row<T>(row));
    });
  });
}

}  // namespace

const Kernel silu_and_mul = kernel_of<SiluAndMul, run>();

}  // namespace opyard::OPYARD_TARGET
