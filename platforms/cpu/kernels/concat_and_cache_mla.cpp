#include "generated/ops/concat_and_cache_mla.h"

#include <algorithm>

#include "platforms/cpu/heads.h"
#include "platforms/cpu/parallel.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {
namespace {

void run(const ConcatAndCacheMla& op, const Context& context) {
  with_float_type(op.latent.dtype, [&](auto type) {
    using T = decltype(type);
    parallel_for(threads_for(context, op.latent.count()), op.T, [&](int64_t token) {
      const int64_t slot = op.slot_mapping.as<int64_t>()[token];
      if (!has_slot(op.kv_cache, slot)) return;
      T* row = slot_of<T>(op.kv_cache, slot);
      std::copy_n(op.latent.row<T>(token), op.L, row);
      std::copy_n(op.key_rope.row<T>(token), op.R, row + op.L);
    });
  });
}

}  // namespace

const Kernel concat_and_cache_mla = kernel_of<ConcatAndCacheMla, run>();

}  // namespace opyard::OPYARD_TARGET
