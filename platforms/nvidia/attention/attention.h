// Attention on tensor cores, as the three operators' kernels see it.
#pragma once

#include "platforms/nvidia/attention/schedule.h"
#include "platforms/simt/attention/results.h"

namespace opyard::nvidia {

void attend(const Attention&, const PartialRows&, const Gpu&, const Context&);

template <class Op, Attention (*describe)(const Op&)>
struct TensorCoreAttention {
  struct Scratch {
    const Op& op;
    Workspace& workspace;
    Attention attention = describe(op);
    Gpu gpu = gpu_at(op.out.device.index);
    PartialRows partial{
        workspace,
        most_partial_rows(attention.sizes, kTallTileRows, resident_attention_blocks(gpu)),
        attention.out.width};
  };

  static void run(const Op&, const Scratch& s, const Context& context) {
    attend(s.attention, s.partial, s.gpu, context);
  }
};

}  // namespace opyard::nvidia
