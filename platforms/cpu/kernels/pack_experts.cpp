#include "generated/ops/pack_experts.h"

#include <sys/mman.h>

#include "platforms/cpu/gemm/slab.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {
namespace {

// Weights are streamed once for each token, and with small pages that misses the TLB every 4 KB.
void ask_for_huge_pages([[maybe_unused]] const Tensor& tensor) {
#ifdef MADV_HUGEPAGE
  constexpr intptr_t kPage = 2 << 20;
  const intptr_t start = reinterpret_cast<intptr_t>(tensor.data);
  const intptr_t first = ceil_div(start, kPage),
                 last = (start + tensor.count() * tensor.item_size()) / kPage;
  if (first < last)
    madvise(reinterpret_cast<void*>(first * kPage), (last - first) * kPage, MADV_HUGEPAGE);
#endif
}

void run(const PackExperts& op, const Context& context) {
  ask_for_huge_pages(op.packed);
  const PanelRows<CpuLayout> rows(op);
  const int64_t each = rows.rows_per_expert();
  parallel_for(threads_for(context, op.qweight.count()), op.E * each,
               [&](int64_t row) { rows.pack(row / each, row % each); });
}

}  // namespace

const Kernel pack_experts = kernel_of<PackExperts, run>();

}  // namespace opyard::OPYARD_TARGET
