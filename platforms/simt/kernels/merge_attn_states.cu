#include "generated/ops/merge_attn_states.h"

#include "platforms/simt/chunk.h"
#include "platforms/simt/heads.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Part {
  Heads output;
  const float* lse;

  // -inf if it had no keys.
  __device__ float lse_at(int64_t at) const { return lse[at] == INFINITY ? -INFINITY : lse[at]; }
};

struct Merge {
  Part parts[2];
  Heads out;
  float* lse;  // may be null
  int64_t tokens, heads;
};

template <class T>
__global__ void merge_parts(const Merge merge, const ChunkGrid grid) {
  begin_kernel();
  grid.for_each([&](int64_t row, int64_t column, int64_t) {
    const int64_t token = row / merge.heads, head = row % merge.heads;
    const int64_t at = head * merge.tokens + token, left = merge.out.width - column;
    const float lses[] = {merge.parts[0].lse_at(at), merge.parts[1].lse_at(at)};
    const float peak = fmaxf(lses[0], lses[1]);
    Chunk sum{};
    float total = 0;
#pragma unroll
    for (int p = 0; p < 2; ++p) {
      if (lses[p] == -INFINITY) continue;
      const float weight = expf(lses[p] - peak);
      Chunk output = load(merge.parts[p].output.row<T>(token, head) + column, left);
      for (int i = 0; i < kChunk; ++i) sum[i] += weight * output[i];
      total += weight;
    }
    const float normalizer = inverse_or_zero(total);
    for (int i = 0; i < kChunk; ++i) sum[i] *= normalizer;
    store(merge.out.row<T>(token, head) + column, sum, left);
    if (merge.lse && column == 0) merge.lse[at] = peak + logf(total);
  });
}

void run(const MergeAttnStates& op, const Context& context) {
  const Merge merge{{{Heads(op.prefix_output), op.prefix_lse.as<float>()},
                     {Heads(op.suffix_output), op.suffix_lse.as<float>()}},
                    Heads(op.out),
                    op.lse.as<float>(),
                    op.T,
                    op.Hq};
  // A head of no width still has an lse.
  const ChunkGrid grid{op.T * op.Hq, greater(op.D, 1)};
  with_float_type(op.out.dtype, [&](auto type) {
    launch(merge_parts<decltype(type)>, grid.blocks(), kThreads, context, merge, grid);
  });
}

}  // namespace

const Kernel merge_attn_states = kernel_of<MergeAttnStates, run>();

}  // namespace opyard::OPYARD_TARGET
