#include "generated/ops/gelu.h"

#include "platforms/simt/activations.h"
#include "platforms/simt/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct WithErf {
  __device__ static float of(float x) { return geglu(x, /*up=*/1); }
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
