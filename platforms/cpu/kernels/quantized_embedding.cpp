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
void decode_group(CpuRecord<Format>& record, int column, int64_t channels, float scale, T* out) {
  using Decoder = VectorDecoder<Format, T>;
  constexpr int kPieceChannels = CpuRecord<Format>::kPieceChannels;
  const int lane = column % kLanes, first_column = column - lane;
  const Decoder decoder(record.header, first_column);
  const float group_scale = Decoder::scale(record.header, first_column)[lane];
  float minimum = 0;
  if constexpr (Format::kHasMinimum) minimum = Decoder::minimum(record.header, first_column)[lane];

  constexpr int kStep = Format::kGroupMultiple;
  for (int64_t first = 0; first < channels; first += kStep) {
    float values[kStep];
    for (int i = 0; i < kStep; i += kPieceChannels) {
      const Words words = read<Words>(record.pieces((first + i) / kPieceChannels) + first_column);
      for (int field = 0; field < kPieceChannels; ++field) {
        values[i + field] = decoder.value(words, field)[lane];
      }
    }
    for (int i = 0; i < kStep; i += kLanes) {
      store(out + first + i, (load(values + i) * group_scale + minimum) * scale);
    }
  }
}

template <class Format, class T>
void look_up(const QuantizedEmbedding& op, int64_t token) {
  const int64_t id = op.ids.index(token), group_size = op.layout.group_size;
  T* out = op.out.row<T>(token);
  if (id < 0 || id >= op.vocab_size) {
    std::fill_n(out, op.H, T{});
    return;
  }
  const Panels panels(op.packed);
  for (int64_t group = 0; group < op.G; ++group) {
    auto& record = panels.record<CpuRecord<Format>>(0, id / kPanelWidth, group);
    decode_group<Format>(record, id % kPanelWidth, group_size, op.scale, out + group * group_size);
  }
}

void run(const QuantizedEmbedding& op, const Context& context) {
  require_index_type(op.ids.dtype);
  with_format(CpuFormats{}, op.layout.format, [&](auto format) {
    with_half_type(op.out.dtype, [&](auto type) {
      parallel_for(threads_for(context, op.T * op.H), op.T,
                   [&](int64_t token) { look_up<decltype(format), decltype(type)>(op, token); });
    });
  });
}

}  // namespace

const Kernel quantized_embedding = kernel_of<QuantizedEmbedding, run>();

}  // namespace opyard::OPYARD_TARGET
