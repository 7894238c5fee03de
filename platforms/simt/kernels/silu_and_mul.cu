#include "generated/ops/silu_and_mul.h"

#include "platforms/simt/chunk.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
__global__ void activate(const SiluAndMul op, const ChunkGrid grid) {
  begin_kernel();
  grid.for_each([&](int64_t row, int64_t column, int64_t left) {
    const T* in = op.input.row<T>(row) + column;
    const Loading<T> first = start_load(in, left), second = start_load(in + op.I, left);
    Chunk gate = first.read(), up = second.read();
    for (int i = 0; i < kChunk; ++i) gate[i] = swiglu(gate[i], up[i]);
    store(op.out.row<T>(row) + column, gate, left);
  });
}

void run(const SiluAndMul& op, const Context& context) {
  const ChunkGrid grid{op.rows, op.I};
  with_float_type(op.input.dtype, [&](auto type) {
    launch(activate<decltype(type)>, grid.blocks(), kThreads, context, op, grid);
  });
}

}  // namespace

const Kernel silu_and_mul = kernel_of<SiluAndMul, run>();

}  // namespace opyard::OPYARD_TARGET
