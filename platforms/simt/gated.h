// The kernel of the activations whose rows hold all the gates, and then all the ups.
#pragma once

#include "platforms/simt/chunk.h"

namespace opyard::OPYARD_TARGET {

// `Activation::of(gate, up)` is one number of the output.
template <class Activation, class T, class Op>
__global__ void activate_halves(const Op op, const ChunkGrid grid) {
  grid.for_each([&](int64_t row, int64_t column, int64_t left) {
    const T* in = op.input.template row<T>(row) + column;
    T* out = op.out.template row<T>(row) + column;
    compute_now(in, out);
    begin_short_kernel();  // only the first turn of the loop waits
    const Loading<T> first = start_load(in, left), second = start_load(in + op.I, left);
    Chunk gate = first.read(), up = second.read();
    for (int i = 0; i < kChunk; ++i) gate[i] = Activation::of(gate[i], up[i]);
    store(out, gate, left);
  });
}

template <class Activation, class Op>
void run_gated(const Op& op, const Context& context) {
  const ChunkGrid grid{op.rows, op.I};
  with_float_type(op.input.dtype, [&](auto type) {
    const auto kernel = activate_halves<Activation, decltype(type), Op>;
    launch(kernel, grid.blocks(), kThreads, context, op, grid);
  });
}

}  // namespace opyard::OPYARD_TARGET
