#include "generated/ops/scale_and_add.h"

#include "platforms/simt/chunk.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
__global__ void scale_rows(const ScaleAndAdd op, const ChunkGrid grid) {
  begin_kernel();
  const float scale = op.scale;
  grid.for_each([&](int64_t row, int64_t column, int64_t left) {
    Chunk x = load(op.input.row<T>(row) + column, left);
    float gate = 1;
    if (op.gate.present) {
      gate = sigmoid(float_at(op.gate.data, op.gate.dtype, op.gate.row_offset(row)));
    }
    for (int i = 0; i < kChunk; ++i) x[i] = x[i] * scale * gate;
    if (op.addend.present) {
      Chunk addend = load(op.addend.row<T>(row) + column, left);
      for (int i = 0; i < kChunk; ++i) x[i] += addend[i];
    }
    if (op.out.dtype == DType::float32) {
      store(op.out.row<float>(row) + column, x, left);
    } else {
      store(op.out.row<T>(row) + column, x, left);
    }
  });
}

void run(const ScaleAndAdd& op, const Context& context) {
  if (op.gate.present) require_float_type(op.gate.dtype);
  const ChunkGrid grid{op.rows, op.H};
  with_float_type(op.input.dtype, [&](auto type) {
    launch(scale_rows<decltype(type)>, grid.blocks(), kThreads, context, op, grid);
  });
}

}  // namespace

const Kernel scale_and_add = kernel_of<ScaleAndAdd, run>();

}  // namespace opyard::OPYARD_TARGET
