#include "generated/ops/copy.h"

#include "platforms/cpu/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

Floats same(Floats x) { return x; }

template <class Out, class In>
void integer_loop(void* const* arrays, int64_t count) {
  std::copy_n(static_cast<const In*>(arrays[1]), count, static_cast<Out*>(arrays[0]));
}

elementwise::Loop loop_for(const Tensor& input, const Tensor& out) {
  if (input.dtype == out.dtype) return elementwise::copying_loop(out.item_size());
  if (input.dtype == DType::int32 && out.dtype == DType::int64) {
    return integer_loop<int64_t, int32_t>;
  }
  if (input.dtype == DType::int64 && out.dtype == DType::int32) {
    return integer_loop<int32_t, int64_t>;
  }
  elementwise::Loop loop = nullptr;
  with_float_type(input.dtype, [&](auto from) {
    with_float_type(out.dtype, [&](auto to) {
      loop = elementwise::float_loop<same, decltype(to), decltype(from)>;
    });
  });
  return loop;
}

void run(const Copy& op, const Context& context) {
  elementwise::run({&op.out, &op.input}, loop_for(op.input, op.out), context);
}

}  // namespace

const Kernel copy = kernel_of<Copy, run>();

}  // namespace opyard::OPYARD_TARGET
