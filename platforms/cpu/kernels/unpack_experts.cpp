#include "generated/ops/unpack_experts.h"

#include "platforms/cpu/gemm/slab.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {
namespace {

void run(const UnpackExperts& op, const Context& context) {
  const PanelRows<CpuLayout> rows(op);
  parallel_for(threads_for(context, op.qweight.count()), op.E * op.N,
               [&](int64_t row) { rows.unpack(row / op.N, row % op.N); });
}

}  // namespace

const Kernel unpack_experts = kernel_of<UnpackExperts, run>();

}  // namespace opyard::OPYARD_TARGET
