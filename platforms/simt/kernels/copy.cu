#include "generated/ops/copy.h"

#include "platforms/simt/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Same {
  __device__ static float of(float x) { return x; }
};

template <class Out>
struct IntegerCast {
  template <class In>
  __device__ Out operator()(In x) const {
    return Out(x);
  }
};

template <class Out, class In>
void copy_integers(const Elementwise& call, const Context& context) {
  elementwise::run<1, Out, In>(call, IntegerCast<Out>{}, context);
}

template <class Out, class In>
void convert_floats(const Elementwise& call, const Context& context) {
  if constexpr (!std::is_same_v<Out, In>) {
    elementwise::run<1, Out, In>(call, elementwise::InFloat<Same, Out>{}, context);
  }
}

void run(const Copy& op, const Context& context) {
  const Elementwise call{&op.out, &op.input};
  if (op.input.dtype == op.out.dtype) {
    with_bits_type(op.out.item_size(), [&](auto type) {
      copy_integers<decltype(type), decltype(type)>(call, context);
    });
  } else if (op.input.dtype == DType::int32 && op.out.dtype == DType::int64) {
    copy_integers<int64_t, int32_t>(call, context);
  } else if (op.input.dtype == DType::int64 && op.out.dtype == DType::int32) {
    copy_integers<int32_t, int64_t>(call, context);
  } else {
    with_float_type(op.input.dtype, [&](auto from) {
      using In = decltype(from);
      with_float_type(op.out.dtype,
                      [&](auto to) { convert_floats<decltype(to), In>(call, context); });
    });
  }
}

}  // namespace

const Kernel copy = kernel_of<Copy, run>();

}  // namespace opyard::OPYARD_TARGET
