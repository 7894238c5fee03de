#include "generated/ops/swigluoai_and_mul.h"

#include "platforms/cpu/activations.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
void activate(const T* in, float alpha, float limit, int64_t width, T* out) {
  for (int64_t i = 0; i < width; i += kLanes) {
    const Pairs pairs = load_pairs(in + 2 * i, width - i);
    store(out + i, swigluoai(pairs.first, pairs.second, alpha, limit), width - i);
  }
}

void run(const SwigluoaiAndMul& op, const Context& context) {
  with_float_type(op.input.dtype, [&](auto type) {
    using T = decltype(type);
    parallel_for(threads_for(context, op.rows * op.W), op.rows, [&](int64_t row) {
      activate(op.input.row<T>(row), op.alpha, op.limit, op.I, op.out.row<T>(row));
    });
  });
}

}  // namespace

const Kernel swigluoai_and_mul = kernel_of<SwigluoaiAndMul, run>();

}  // namespace opyard::OPYARD_TARGET
