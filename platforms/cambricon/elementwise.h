// The one kernel of the element-wise operators.
#pragma once

#include "ops/common/elementwise.h"
#include "platforms/cambricon/tile.h"

namespace opyard::cambricon {

// A tile holds this many elements of any dtype.
constexpr int kChunk = kTile * sizeof(float) / sizeof(int64_t);

// Calls `work(call, offsets, count)` for each chunk of each row.
template <class Work>
__mlu_global__ void for_chunks(const Elementwise call, const Work work) {
  const int64_t chunks = ceil_div(call.width(), kChunk);
  for (int64_t task = taskId; task < call.rows * chunks; task += taskDim) {
    const int64_t column = task % chunks * kChunk;
    work(call, call.offsets(task / chunks, column), int(lesser(kChunk, call.width() - column)));
  }
}

template <class Work>
void run_chunks(const Elementwise& call, const Work& work, const Context& context) {
  OPYARD_LAUNCH(for_chunks<Work>, call.rows * ceil_div(call.width(), kChunk), context, call, work);
}

// `Function{}(count)` finds the inputs in the first tiles, and leaves its result in tiles[0].
template <class Function>
struct InFloat {
  DType input_dtype, out_dtype;

  __mlu_device__ void operator()(const Elementwise& call, const Elementwise::Offsets& at,
                                 int count) const {
    for (int t = 1; t < call.tensor_count; ++t) {
      load(tiles[t - 1], 1, {call.data[t], input_dtype, at.of[t], call.stride(t), count, 1});
    }
    Function{}(count);
    store({call.data[0], out_dtype, at.of[0], call.stride(0), count, 1}, tiles[0], 1);
  }
};

template <class Op, class Function>
void unary(const Op& op, const Context& context) {
  require_float_type(op.input.dtype);
  run_chunks({&op.out, &op.input}, InFloat<Function>{op.input.dtype, op.out.dtype}, context);
}

template <class Op, class Function>
void binary(const Op& op, const Context& context) {
  require_float_type(op.input.dtype);
  const InFloat<Function> work{op.input.dtype, op.out.dtype};
  run_chunks({&op.out, &op.input, &op.other}, work, context);
}

// For kernels that only move bits: writes `count` elements of tiles[0] to the output.
__mlu_func__ void store_bits(const Elementwise& call, const Elementwise::Offsets& at, int count) {
  const int size = call.item_sizes[0];
  copy_runs((char*)call.data[0] + at.of[0] * size, call.stride(0) * size, tiles[0], size, size,
            count, NRAM2GDRAM);
}

}  // namespace opyard::cambricon
