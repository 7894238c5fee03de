#include "generated/ops/concat_and_cache_mla.h"

#include "platforms/simt/chunk.h"
#include "platforms/simt/heads.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
__global__ void write_cache(const ConcatAndCacheMla op, const PagedHeads cache,
                            const ChunkGrid grid) {
  begin_kernel();
  grid.for_each([&](int64_t token, int64_t column, int64_t) {
    const Slot slot = cache.slot(op.slot_mapping.as<int64_t>()[token]);
    if (!slot.exists) return;
    T* to = cache.row<T>(slot, /*head=*/0) + column;
    if (column < op.L) copy_chunk(to, op.latent.row<T>(token) + column, op.L - column);
    if (column < op.R) copy_chunk(to + op.L, op.key_rope.row<T>(token) + column, op.R - column);
  });
}

void run(const ConcatAndCacheMla& op, const Context& context) {
  const ChunkGrid grid{op.T, greater(op.L, op.R)};
  with_float_type(op.latent.dtype, [&](auto type) {
    launch(write_cache<decltype(type)>, grid.blocks(), kThreads, context, op,
           PagedHeads::of_latents(op.kv_cache), grid);
  });
}

}  // namespace

const Kernel concat_and_cache_mla = kernel_of<ConcatAndCacheMla, run>();

}  // namespace opyard::OPYARD_TARGET
