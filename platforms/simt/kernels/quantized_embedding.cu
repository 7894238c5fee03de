#include "generated/ops/quantized_embedding.h"

#include "platforms/simt/chunk.h"
#include "platforms/simt/gemm/panel_gemm.h"

namespace opyard::OPYARD_TARGET {
namespace {

// A step of a panel holds whole chunks.
template <class Format, class T>
__device__ Chunk dequantize_chunk(const PackedWeights& table, int64_t id, int channel) {
  const PackedPanel<Format, T> panel(table, /*expert=*/0, id / kPanelWidth);
  // A panel has its even outputs in the first half of its columns, and the odd ones in the second.
  const int output = id % kPanelWidth, column = output / 2 + output % 2 * kGateWidth;
  const int in_step = channel % kStepChannels<Format>;
  const StepWeights<Format, T> step = panel.step(column, channel - in_step);
  Chunk chunk;
  for (int i = 0; i < kChunk; ++i) chunk[i] = step.weight(panel.code(step, in_step + i));
  return chunk;
}

template <class Format, class T>
__global__ void look_up(const QuantizedEmbedding op, const PackedWeights table,
                        const ChunkGrid grid) {
  begin_kernel();
  const float scale = op.scale;
  grid.for_each([&](int64_t token, int64_t column, int64_t left) {
    const int64_t id = op.ids.index(token);
    Chunk chunk{};
    if (id >= 0 && id < op.vocab_size) {
      chunk = dequantize_chunk<Format, T>(table, id, column);
      for (int i = 0; i < kChunk; ++i) chunk[i] *= scale;
    }
    store(op.out.row<T>(token) + column, chunk, left);
  });
}

void run(const QuantizedEmbedding& op, const Context& context) {
  require_index_type(op.ids.dtype);
  const ChunkGrid grid{op.T, op.H};
  with_format(SimtFormats{}, op.layout.format, [&](auto format) {
    with_half_type(op.out.dtype, [&](auto type) {
      launch(look_up<decltype(format), decltype(type)>, grid.blocks(), kThreads, context, op,
             PackedWeights(op.packed, op.layout, /*orders=*/nullptr), grid);
    });
  });
}

}  // namespace

const Kernel quantized_embedding = kernel_of<QuantizedEmbedding, run>();

}  // namespace opyard::OPYARD_TARGET
