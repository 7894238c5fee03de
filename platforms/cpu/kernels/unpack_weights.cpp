#include "generated/ops/unpack_weights.h"

#include "generated/decoders/cpu.h"
#include "platforms/cpu/gemm/packing.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {
namespace {

void run(const UnpackWeights& op, const Context& context) {
  with_format(CpuFormats{}, op.layout.format, [&](auto format) {
    const CpuPacker<decltype(format)> packer(op, op.layout.gated);
    parallel_for(threads_for(context, op.qweight.count()), op.E * op.N,
                 [&](int64_t task) { packer.unpack(task / op.N, task % op.N); });
  });
}

}  // namespace

const Kernel unpack_weights = kernel_of<UnpackWeights, run>();

}  // namespace opyard::OPYARD_TARGET
