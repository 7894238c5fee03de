#include "generated/ops/pack_weights.h"

#include <sys/mman.h>

#include "generated/decoders/cpu.h"
#include "platforms/cpu/gemm/packing.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {
namespace {

// Weights are streamed once for each token, and with small pages that misses the TLB every 4 KB.
void ask_for_huge_pages([[maybe_unused]] const Tensor& tensor) {
#ifdef MADV_HUGEPAGE
  constexpr intptr_t kPage = 2 << 20;
  const intptr_t start = reinterpret_cast<intptr_t>(tensor.data);
  const intptr_t first_page = ceil_div(start, kPage);
  const intptr_t end_page = (start + tensor.count() * tensor.item_size()) / kPage;
  if (first_page >= end_page) return;
  madvise(reinterpret_cast<void*>(first_page * kPage), (end_page - first_page) * kPage,
          MADV_HUGEPAGE);
#endif
}

void run(const PackWeights& op, const Context& context) {
  ask_for_huge_pages(op.packed);
  with_format(CpuFormats{}, op.format, [&](auto format) {
    const CpuPacker<decltype(format)> packer(op, op.gated);
    const int64_t outputs = packer.padded_outputs();
    parallel_for(threads_for(context, op.qweight.count()), op.E * outputs,
                 [&](int64_t task) { packer.pack(task / outputs, task % outputs); });
  });
}

}  // namespace

const Kernel pack_weights = kernel_of<PackWeights, run>();

}  // namespace opyard::OPYARD_TARGET
