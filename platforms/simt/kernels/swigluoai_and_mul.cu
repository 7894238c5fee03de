#include "generated/ops/swigluoai_and_mul.h"

#include "platforms/simt/activations.h"
#include "platforms/simt/chunk.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
__global__ void activate(const SwigluoaiAndMul op, const ChunkGrid grid) {
  begin_kernel();
  const float alpha = op.alpha, limit = op.limit;
  grid.for_each([&](int64_t row, int64_t column, int64_t left) {
    const T* in = op.input.row<T>(row) + 2 * column;
    Chunk pairs[] = {load(in, 2 * left), load(in + kChunk, 2 * left - kChunk)}, out;
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
      const float* pair = &pairs[2 * i / kChunk][2 * i % kChunk];
      out[i] = swigluoai(pair[0], pair[1], alpha, limit);
    }
    store(op.out.row<T>(row) + column, out, left);
  });
}

void run(const SwigluoaiAndMul& op, const Context& context) {
  const ChunkGrid grid{op.rows, op.I};
  with_float_type(op.input.dtype, [&](auto type) {
    launch(activate<decltype(type)>, grid.blocks(), kThreads, context, op, grid);
  });
}

}  // namespace

const Kernel swigluoai_and_mul = kernel_of<SwigluoaiAndMul, run>();

}  // namespace opyard::OPYARD_TARGET
