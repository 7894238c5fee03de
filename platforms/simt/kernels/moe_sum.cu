#include "generated/ops/moe_sum.h"

#include "ops/moe_sum/counts.h"
#include "platforms/simt/chunk.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
__global__ void sum_routes(const MoeSum op, const ChunkGrid grid) {
  begin_kernel();
  grid.for_each([&](int64_t token, int64_t column, int64_t left) {
    const T* in = op.input.as<T>() + token * op.input.strides[0] + column;
    Chunk sum{};
    for (int64_t j = 0; j < op.top_k; ++j) {
      if (!counts(op, token * op.top_k + j)) continue;
      Chunk route = load(in + j * op.input.strides[1], left);
      for (int i = 0; i < kChunk; ++i) sum[i] += route[i];
    }
    store(op.output.row<T>(token) + column, sum, left);
  });
}

void run(const MoeSum& op, const Context& context) {
  require_known_types(op);
  const ChunkGrid grid{op.M, op.H};
  with_float_type(op.input.dtype, [&](auto type) {
    launch(sum_routes<decltype(type)>, grid.blocks(), kThreads, context, op, grid);
  });
}

}  // namespace

const Kernel moe_sum = kernel_of<MoeSum, run>();

}  // namespace opyard::OPYARD_TARGET
