#include "generated/ops/pack_weights.h"

#include "platforms/simt/gemm/packing.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class Format>
__global__ void pack(const DevicePacker<Format> packer, int64_t experts) {
  begin_kernel();
  const int64_t outputs = packer.padded_outputs();
  for (int64_t task = first_thread(); task < experts * outputs; task += all_threads()) {
    packer.pack(task / outputs, task % outputs);
  }
}

// Packing needs no decoder, so this also serves a platform that has main loops of its own.
void run(const PackWeights& op, const Context& context) {
  with_format(BuiltFormats{}, op.format, [&](auto format) {
    const DevicePacker<decltype(format)> packer(op, op.gated);
    const int64_t blocks = blocks_for(ceil_div(op.E * packer.padded_outputs(), kThreads));
    launch(pack<decltype(format)>, blocks, kThreads, context, packer, op.E);
  });
}

}  // namespace

const Kernel pack_weights = kernel_of<PackWeights, run>();

}  // namespace opyard::OPYARD_TARGET
