#include "generated/ops/unpack_weights.h"

#include "platforms/simt/gemm/packing.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class Format>
__global__ void unpack(const DevicePacker<Format> packer, int64_t experts, int64_t outputs) {
  begin_kernel();
  for (int64_t task = first_thread(); task < experts * outputs; task += all_threads()) {
    packer.unpack(task / outputs, task % outputs);
  }
}

void run(const UnpackWeights& op, const Context& context) {
  with_format(BuiltFormats{}, op.layout.format, [&](auto format) {
    const DevicePacker<decltype(format)> packer(op, op.layout.gated);
    const int64_t blocks = blocks_for(ceil_div(op.E * op.N, kThreads));
    launch(unpack<decltype(format)>, blocks, kThreads, context, packer, op.E, op.N);
  });
}

}  // namespace

const Kernel unpack_weights = kernel_of<UnpackWeights, run>();

}  // namespace opyard::OPYARD_TARGET
