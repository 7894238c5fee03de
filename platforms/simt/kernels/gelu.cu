#include "generated/ops/gelu.h"

#include "ops/common/erfc.h"
#include "platforms/simt/activations.h"
#include "platforms/simt/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

// `erfcf` takes three times the instructions, and so would be slower than the memory.
struct WithErf {
  __device__ static float of(float x) {
    const float t = quick_divide(2, fmaf(fabsf(x), float(M_SQRT1_2), 2));
    float p = 0;
    for_each_erfc_coefficient([&](float coefficient) { p = fmaf(p, t, coefficient); });
    const float tail = 0.5f * t * quick_exp(fmaf(x, -0.5f * x, p));
    return x * (x < 0 ? tail : 1 - tail);
  }
};

struct WithTanh {
  __device__ static float of(float x) { return tanh_geglu(x, /*up=*/1); }
};

void run(const Gelu& op, const Context& context) {
  if (op.approximate == Gelu::Approximate::tanh) {
    elementwise::unary<Gelu, WithTanh>(op, context);
  } else {
    elementwise::unary<Gelu, WithErf>(op, context);
  }
}

}  // namespace

const Kernel gelu_kernel = kernel_of<Gelu, run>();

}  // namespace opyard::OPYARD_TARGET
