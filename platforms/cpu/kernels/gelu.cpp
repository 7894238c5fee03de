#include "generated/ops/gelu.h"

#include "platforms/cpu/activations.h"
#include "platforms/cpu/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

void run(const Gelu& op, const Context& context) {
  if (op.approximate == Gelu::Approximate::tanh) {
    elementwise::costly_unary<Gelu, gelu_tanh>(op, context);
  } else {
    elementwise::costly_unary<Gelu, gelu>(op, context);
  }
}

}  // namespace

const Kernel gelu_kernel = kernel_of<Gelu, run>();

}  // namespace opyard::OPYARD_TARGET
