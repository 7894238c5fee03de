#include "generated/ops/fill.h"

#include "ops/fill/bits.h"
#include "platforms/cpu/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

// A copy from one element, which is broadcast.
void run(const Fill& op, const Context& context) {
  const uint64_t bits = bits_to_fill(op.value, op.out.dtype);
  alignas(uint64_t) char element[sizeof bits];
  memcpy(element, &bits, sizeof bits);  // the low bytes come first
  Tensor source = op.out;
  source.data = element;
  std::fill_n(source.strides, source.rank, 0);
  elementwise::run({&op.out, &source}, elementwise::copying_loop(op.out.item_size()), context);
}

}  // namespace

const Kernel fill = kernel_of<Fill, run>();

}  // namespace opyard::OPYARD_TARGET
