#include "generated/ops/layer_norm.h"

#include "platforms/simt/block_row.h"

namespace opyard::OPYARD_TARGET {
namespace {

// A block loads nothing during its two sums, so other blocks must be there to keep memory busy.
template <class T>
constexpr int kResidentBlocks = sizeof(T) == 2 ? 6 : 4;

template <class T>
__global__ void __launch_bounds__(kThreads, kResidentBlocks<T>)
    layer_norm_rows(const LayerNorm op, const float eps, const float width) {
  begin_kernel();
  for (int64_t number = blockIdx.x; number < op.rows; number += gridDim.x) {
    const BlockRow<T> row(op.input.row<T>(number), op.H);
    const float mean = row.sum(0, [](float x) { return x; }) / width;
    // The mean of the squares, less the square of the mean, would cancel.
    const float squares = row.sum(mean, [&](float x) { return (x - mean) * (x - mean); });
    const float scale = quick_rsqrt(quick_divide(squares, width) + eps);

    T* out = op.out.row<T>(number);
    row.for_mine(0, [&](int64_t at, Chunk x) {
      for (int i = 0; i < kChunk; ++i) x[i] = (x[i] - mean) * scale;
      if (op.weight.present) {
        Chunk weight = load(op.weight.as<T>() + at, op.H - at);
        for (int i = 0; i < kChunk; ++i) x[i] *= weight[i];
      }
      if (op.bias.present) {
        Chunk bias = load(op.bias.as<T>() + at, op.H - at);
        for (int i = 0; i < kChunk; ++i) x[i] += bias[i];
      }
      store(out + at, x, op.H - at);
    });
  }
}

void run(const LayerNorm& op, const Context& context) {
  if (op.H == 0) return;
  with_float_type(op.input.dtype, [&](auto type) {
    launch(layer_norm_rows<decltype(type)>, blocks_for(op.rows), kThreads, context, op,
           float(op.eps), float(op.H));
  });
}

}  // namespace

const Kernel layer_norm = kernel_of<LayerNorm, run>();

}  // namespace opyard::OPYARD_TARGET
