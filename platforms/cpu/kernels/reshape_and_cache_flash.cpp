#include "generated/ops/reshape_and_cache_flash.h"

#include <algorithm>

#include "platforms/cpu/heads.h"
#include "platforms/cpu/parallel.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
void write_heads(const Tensor& tokens, int64_t token, const Tensor& cache, int64_t slot) {
  T* to = slot_of<T>(cache, slot);
  for (int64_t head = 0; head < tokens.shape[1]; ++head) {
    std::copy_n(head_of<T>(tokens, token, head), tokens.shape[2], to + head * cache.strides[2]);
  }
}

void run(const ReshapeAndCacheFlash& op, const Context& context) {
  with_float_type(op.key.dtype, [&](auto type) {
    using T = decltype(type);
    parallel_for(threads_for(context, op.key.count()), op.T, [&](int64_t token) {
      const int64_t slot = op.slot_mapping.as<int64_t>()[token];
      if (!has_slot(op.key_cache, slot)) return;
      write_heads<T>(op.key, token, op.key_cache, slot);
      write_heads<T>(op.value, token, op.value_cache, slot);
    });
  });
}

}  // namespace

const Kernel reshape_and_cache_flash = kernel_of<ReshapeAndCacheFlash, run>();

}  // namespace opyard::OPYARD_TARGET
