#include "generated/ops/reshape_and_cache_flash.h"

#include "platforms/simt/chunk.h"
#include "platforms/simt/heads.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct CacheWrite {
  Heads key, value;
  PagedHeads key_cache, value_cache;
  const int64_t* slot_mapping;
  int64_t heads;
};

template <class T>
__global__ void write_cache(const CacheWrite w, const ChunkGrid grid) {
  begin_kernel();
  grid.for_each([&](int64_t row, int64_t column, int64_t left) {
    const int64_t token = row / w.heads, head = row % w.heads;
    const Slot slot = w.key_cache.slot(w.slot_mapping[token]);
    if (!slot.exists) return;
    copy_chunk(w.key_cache.row<T>(slot, head) + column, w.key.row<T>(token, head) + column, left);
    copy_chunk(w.value_cache.row<T>(slot, head) + column, w.value.row<T>(token, head) + column,
               left);
  });
}

void run(const ReshapeAndCacheFlash& op, const Context& context) {
  const CacheWrite write{Heads(op.key),
                         Heads(op.value),
                         PagedHeads::of_cache(op.key_cache),
                         PagedHeads::of_cache(op.value_cache),
                         op.slot_mapping.as<int64_t>(),
                         op.Hk};
  const ChunkGrid grid{op.T * op.Hk, op.D};
  with_float_type(op.key.dtype, [&](auto type) {
    launch(write_cache<decltype(type)>, grid.blocks(), kThreads, context, write, grid);
  });
}

}  // namespace

const Kernel reshape_and_cache_flash = kernel_of<ReshapeAndCacheFlash, run>();

}  // namespace opyard::OPYARD_TARGET
