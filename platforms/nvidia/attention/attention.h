// Attention on tensor cores, as the three operators' kernels see it.
#pragma once

#include "platforms/nvidia/attention/schedule.h"
#include "platforms/simt/attention/merge.h"

namespace opyard::nvidia {

void attend(const Attention&, const PartialRows&, const Gpu&, const Context&);

// One for each AttentionMethod, except that the wgmma kernel also serves `spans`.
void attend_tiled(const AttentionLaunch&, const Context&);
void attend_streamed(const AttentionLaunch&, const Context&);
void attend_wgmma(const AttentionLaunch&, const Context&);
void attend_latent(const AttentionLaunch&, const Context&);

template <class Op, Attention (*describe)(const Op&)>
struct TensorCoreAttention {
  struct Scratch {
    const Op& op;
    Workspace& workspace;
    Attention attention = describe(op);
    Gpu gpu = gpu_at(op.out.device.index);
    bool has_spans = attention.batch_invariant && is_tuned_width(attention.keys.width);
    PartialRows partial{workspace, partial_rows_room(attention.sizes, has_spans, gpu),
                        attention.out.width};
  };

  static void run(const Op&, const Scratch& s, const Context& context) {
    attend(s.attention, s.partial, s.gpu, context);
  }
};

}  // namespace opyard::nvidia
