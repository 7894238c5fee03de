// Attention for any heads, on any GPU from sm_80: the shapes that its main loop is compiled for.

#include "platforms/nvidia/attention/tiled_loop.h"

namespace opyard::nvidia {
namespace {

template <class Loop>
__global__ __launch_bounds__(kAttentionThreads, 2) void attend_tiles(const AttentionLaunch call) {
  begin_kernel();
  const int64_t tasks = call.grid.tasks;
  for (int64_t number = blockIdx.x; number < tasks; number += gridDim.x) {
    const AttentionTask task(call.attention, call.grid, number);
    if (!task.has_work()) continue;
    Loop(call, task, dynamic_shared<typename Loop::Shared>()).run();
    __syncthreads();  // the next task's copies must not overtake this one's readers
  }
}

template <int kRows, int kKeyWidth, int kValueWidth, int kStepKeys>
void launch_shape(const AttentionLaunch& call, const Context& context) {
  with_half_type(call.attention.dtype, [&](auto type) {
    using T = decltype(type);
    using Loop = MainLoop<T, kRows, kKeyWidth, kValueWidth, kStepKeys>;
    const Threads threads(kAttentionThreads, sizeof(typename Loop::Shared));
    launch_attention<T>(attend_tiles<Loop>, threads, call, context);
  });
}

// Wide heads take fewer keys at a step, so that two steps fit in shared memory.
template <int kRows>
void launch_for_heads(const AttentionLaunch& call, const Context& context) {
  const int64_t keys = call.attention.keys.width, values = call.attention.values.width;
  if (keys <= 64) return launch_shape<kRows, 64, 64, 64>(call, context);
  if (keys <= 128) return launch_shape<kRows, 128, 128, 64>(call, context);
  if (keys <= 192 && values <= 128) return launch_shape<kRows, 192, 128, 32>(call, context);
  launch_shape<kRows, 256, 256, 32>(call, context);
}

}  // namespace

void attend_tiled(const AttentionLaunch& call, const Context& context) {
  const bool is_mla = call.attention.is_mla();
  const bool is_short = call.grid.tile_rows == kShortTileRows;
  if (is_mla && is_short) {
    launch_shape<kShortTileRows, kMostKeyWidth, kMostValueWidth, 32>(call, context);
  } else if (is_mla) {
    launch_shape<kTallLatentTileRows, kMostKeyWidth, kMostValueWidth, 16>(call, context);
  } else if (is_short) {
    launch_for_heads<kShortTileRows>(call, context);
  } else {
    launch_for_heads<kTallTileRows>(call, context);
  }
}

}  // namespace opyard::nvidia
