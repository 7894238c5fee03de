#include "generated/ops/quantized_embedding.h"

#include <algorithm>

#include "generated/decoders/cpu.h"
#include "platforms/cpu/gemm/packing.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {
namespace {

// A row of the table is one column of a panel. The decoder works on a vector of columns, of which
// this keeps one lane.
template <class Format, class T>
void decode_step(CpuRecord<Format>& record, int64_t step, int column, float scale, T* out) {
  using Decoder = VectorDecoder<Format>;
  using Record = CpuRecord<Format>;
  const int lane = column % kLanes, first_column = column - lane;
  const Headers<Format> headers = record.headers(step);
  const Decoder decoder(headers, first_column);
  const float step_scale = Decoder::template scale<T>(headers, first_column)[lane];
  float minimum = 0;
  if constexpr (Format::kHasMinimum) {
    minimum = Decoder::template minimum<T>(headers, first_column)[lane];
  }

  float values[kStepChannels<Format>];
#pragma GCC unroll 1
  for (int channel = 0; channel < kStepChannels<Format>; ++channel) {
    const int piece = channel / Record::kPieceChannels, field = channel % Record::kPieceChannels;
    const Words words = read<Words>(record.step_pieces(step) + piece * kPanelWidth + first_column);
    values[channel] = decoder.value({words, piece, field})[lane];
  }
  for (int i = 0; i < kStepChannels<Format>; i += kLanes) {
    store(out + i, (load(values + i) * step_scale + minimum) * scale);
  }
}

template <class Format, class T>
void decode_row(const QuantizedEmbedding& op, int64_t token) {
  const int64_t id = op.ids.index(token), group_size = op.layout.group_size;
  T* out = op.out.row<T>(token);
  if (id < 0 || id >= op.vocab_size) {
    std::fill_n(out, op.H, T{});
    return;
  }
  const Panels panels(op.packed);
  for (int64_t group = 0; group < op.G; ++group) {
    auto& record = panels.record<CpuRecord<Format>>(0, id / kPanelWidth, group);
    for (int64_t k = 0; k < group_size; k += kStepChannels<Format>) {
      decode_step<Format>(record, k / kStepChannels<Format>, id % kPanelWidth, op.scale,
                          out + group * group_size + k);
    }
  }
}

void run(const QuantizedEmbedding& op, const Context& context) {
  require_index_type(op.ids.dtype);
  with_format(CpuFormats{}, op.layout.format, [&](auto format) {
    with_half_type(op.out.dtype, [&](auto type) {
      parallel_for(threads_for(context, op.T * op.H), op.T,
                   [&](int64_t token) { decode_row<decltype(format), decltype(type)>(op, token); });
    });
  });
}

}  // namespace

const Kernel quantized_embedding = kernel_of<QuantizedEmbedding, run>();

}  // namespace opyard::OPYARD_TARGET
