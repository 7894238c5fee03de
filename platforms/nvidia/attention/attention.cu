#include "platforms/nvidia/attention/attention.h"

#include "platforms/nvidia/attention/tensor_map.h"

namespace opyard::nvidia {

void attend(const Attention& a, const PartialRows& partial, const Gpu& gpu,
            const Context& context) {
  if (a.sizes.rows() == 0) return;
  const int64_t heads = a.sizes.kv_heads;
  const auto is_near = [](const PagedHeads& cache) {
    return 0 <= cache.token_stride && cache.token_stride < INT32_MAX / (kChunkKeys * 2);
  };
  const AttentionShape shape{a.keys.width,
                             a.values.width,
                             a.is_mla(),
                             a.paged,
                             a.softcap != 0,
                             fits_tensor_map(a.keys, heads) && fits_tensor_map(a.values, heads),
                             is_near(a.keys) && is_near(a.values)};
  const TensorCoreSchedule schedule = tensor_core_schedule(a.sizes, shape, a.batch_invariant, gpu);
  const AttentionLaunch call{a, TaskGrid(a.sizes, schedule), partial};
  switch (schedule.method) {
    case AttentionMethod::tiled:
      return attend_tiled(call, context);
    case AttentionMethod::streamed:
      return attend_streamed(call, context);
    case AttentionMethod::wgmma:
    case AttentionMethod::spans:
      return attend_wgmma(call, context);
    case AttentionMethod::latent:
      return attend_latent(call, context);
  }
}

}  // namespace opyard::nvidia
