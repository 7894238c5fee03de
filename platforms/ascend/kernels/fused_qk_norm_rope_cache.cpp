#include "generated/ops/fused_qk_norm_rope_cache.h"

#include "platforms/ascend/cache.h"
#include "platforms/ascend/normalize.h"
#include "platforms/ascend/rotary.h"

namespace opyard::ascend {
namespace {

Array clipped(const FusedQkNormRopeCache& op, const Array& wide) {
  return op.clip.present ? wide.clamp(-op.clip.value, op.clip.value) : wide;
}

// Queries or keys in float32, after every step but the last.
Array prepared(const FusedQkNormRopeCache& op, const Array& heads, const Tensor& weight) {
  Launcher& launcher = *heads.launcher;
  Array wide = heads.to_float();
  if (weight.present) normalize(wide, Array(launcher, weight).to_float(), op.eps, wide);
  wide = clipped(op, wide);
  rotate(wide, op.positions, op.cos_sin_cache, op.is_neox);
  return wide;
}

void steps(const FusedQkNormRopeCache& op, Launcher& launcher) {
  const Array query(launcher, op.query), key(launcher, op.key);
  if (query.count() > 0) {
    const Launcher::Scope scope(launcher);
    query.assign(prepared(op, query, op.query_weight));
  }
  if (key.count() == 0) return;
  Array value(launcher, op.value);
  if (op.clip.present) value = clipped(op, value.to_float()).to(value.dtype);
  write_slots(Array(launcher, op.slot_mapping), prepared(op, key, op.key_weight).to(key.dtype),
              Array(launcher, op.key_cache), value, Array(launcher, op.value_cache));
}

}  // namespace

const Kernel fused_qk_norm_rope_cache = kernel_of_steps<FusedQkNormRopeCache, steps>();

}  // namespace opyard::ascend
