#include "generated/ops/add.h"

#include <aclnnop/aclnn_add.h>

#include "platforms/ascend/elementwise.h"

namespace opyard::ascend {
namespace {

void steps(const Add& op, Sequence& sequence) {
  sequence.call(OPYARD_ACLNN(Add), op.input, op.other, /*alpha=*/sequence.scalar(1), op.out);
}

}  // namespace

const Kernel add = elementwise<Add, steps>();

}  // namespace opyard::ascend
