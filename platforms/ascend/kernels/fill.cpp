#include "generated/ops/fill.h"

#include "ops/fill/bits.h"
#include "platforms/ascend/elementwise.h"

namespace opyard::ascend {
namespace {

void steps(const Fill& op, Launcher& launcher) {
  const Array out = as_bits(launcher, op.out);
  const uint64_t bits = bits_to_fill(op.value, op.out.dtype);
  if (out.dtype == DType::uint8) return out.fill(uint8_t(bits));
  if (out.dtype == kInt16) return out.fill(int16_t(bits));
  if (out.dtype == DType::int32) return out.fill(int32_t(bits));
  out.fill(int64_t(bits));
}

}  // namespace

const Kernel fill = elementwise<Fill, steps>();

}  // namespace opyard::ascend
