#include "generated/ops/copy.h"

#include "platforms/ascend/elementwise.h"

namespace opyard::ascend {
namespace {

void steps(const Copy& op, Launcher& launcher) {
  Array input(launcher, op.input);
  if (input.dtype == DType::int64 && op.out.dtype == DType::int32) {
    // aclnn does not say what becomes of a number that is too large, so take each low word.
    input.dtype = DType::int32;
    for (int axis = 0; axis < input.rank; ++axis) input.strides[axis] *= 2;
  }
  if (input.dtype != op.out.dtype) return Array(launcher, op.out).assign(input);
  as_bits(launcher, op.out).assign(as_bits(launcher, input));
}

}  // namespace

const Kernel copy = elementwise<Copy, steps>();

}  // namespace opyard::ascend
