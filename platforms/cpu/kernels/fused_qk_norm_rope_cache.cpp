#include "generated/ops/fused_qk_norm_rope_cache.h"

#include "platforms/cpu/heads.h"
#include "platforms/cpu/normalize.h"
#include "platforms/cpu/parallel.h"
#include "platforms/cpu/rotary.h"

namespace opyard::OPYARD_TARGET {
namespace {

constexpr int kMaxWidth = 256;

// Takes one head through the steps in float32. `weight` and `rotation` may be null.
template <class T>
void prepare(const FusedQkNormRopeCache& op, const T* in, const T* weight, const Rotation* rotation,
             T* out) {
  alignas(64) float head[kMaxWidth];
  const int64_t width = op.D;
  const float scale = weight ? inverse_rms(in, op.eps, width) : 1;
  const float limit = op.clip.present ? op.clip.value : INFINITY;
  for (int64_t i = 0; i < width; i += kLanes) {
    Floats x = load(in + i, width - i);
    if (weight) x = x * scale * load(weight + i, width - i);
    store(head + i, clamp(x, -limit, limit));
  }
  if (rotation) rotation->apply(head);
  for (int64_t i = 0; i < width; i += kLanes) store(out + i, load(head + i), width - i);
}

template <class T>
void prepare_token(const FusedQkNormRopeCache& op, int64_t token) {
  const Rotation rotation(op, token);
  for (int64_t head = 0; head < op.Hq; ++head) {
    T* query = head_of<T>(op.query, token, head);
    prepare<T>(op, query, op.query_weight.as<T>(), &rotation, query);
  }

  const int64_t slot = op.slot_mapping.as<int64_t>()[token];
  if (!has_slot(op.key_cache, slot)) return;
  T* keys = slot_of<T>(op.key_cache, slot);
  T* values = slot_of<T>(op.value_cache, slot);
  for (int64_t head = 0; head < op.Hk; ++head) {
    prepare<T>(op, head_of<T>(op.key, token, head), op.key_weight.as<T>(), &rotation,
               keys + head * op.key_cache.strides[2]);
    prepare<T>(op, head_of<T>(op.value, token, head), nullptr, nullptr,
               values + head * op.value_cache.strides[2]);
  }
}

void run(const FusedQkNormRopeCache& op, const Context& context) {
  with_float_type(op.query.dtype, [&](auto type) {
    parallel_for(threads_for(context, op.query.count() + 2 * op.key.count()), op.T,
                 [&](int64_t token) { prepare_token<decltype(type)>(op, token); });
  });
}

}  // namespace

const Kernel fused_qk_norm_rope_cache = kernel_of<FusedQkNormRopeCache, run>();

}  // namespace opyard::OPYARD_TARGET
