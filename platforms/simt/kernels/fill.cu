#include "generated/ops/fill.h"

#include "ops/fill/bits.h"
#include "platforms/simt/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
struct Constant {
  T bits;

  __device__ T operator()() const { return bits; }
};

void run(const Fill& op, const Context& context) {
  with_bits_type(op.out.item_size(), [&](auto type) {
    using T = decltype(type);
    const Constant<T> element{T(bits_to_fill(op.value, op.out.dtype))};
    elementwise::run<0, T>({&op.out}, element, context);
  });
}

}  // namespace

const Kernel fill = kernel_of<Fill, run>();

}  // namespace opyard::OPYARD_TARGET
