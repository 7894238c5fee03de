// Launches the shared attention kernel, which is on matrix instructions where the build has them.
#pragma once

#include "platforms/simt/attention/merge.h"
#ifdef OPYARD_MATRIX_INSTRUCTIONS
#include "platforms/simt/attention/matrix.h"
#else
#include "platforms/simt/attention/scalar.h"
#endif

namespace opyard::OPYARD_TARGET {
namespace {

// The device's size is not queried here. This allows two blocks for each multiprocessor of a large
// GPU.
constexpr int kResidentBlocks = 256;

template <class Op, Attention (*describe)(const Op&)>
struct PortableAttention {
  struct Scratch {
    const Op& op;
    Workspace& workspace;
    Attention attention = describe(op);
    PartialRows partial{workspace, most_partial_rows(attention.sizes, kTileRows, kResidentBlocks),
                        attention.out.width};
  };

  static void run(const Op&, const Scratch& s, const Context& context) {
    const AttentionSizes& sizes = s.attention.sizes;
    if (sizes.rows() == 0) return;
    const TaskGrid grid(sizes, attention_schedule(sizes, kTileRows, kResidentBlocks));
    with_half_type(s.attention.dtype, [&](auto type) {
      using T = decltype(type);
      launch_attention<T>(attend_tiles<T>, kTileThreads, {s.attention, grid, s.partial}, context);
    });
  }
};

}  // namespace
}  // namespace opyard::OPYARD_TARGET
