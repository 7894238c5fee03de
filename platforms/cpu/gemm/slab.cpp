// The main loop of the quantised GEMMs. It is compiled once for each format, as OPYARD_FORMAT.

#include "platforms/cpu/gemm/slab.h"

#include <utility>

#include "platforms/cpu/gemm/tiles.h"

namespace opyard::OPYARD_TARGET {
namespace {

constexpr int kMostUnbuffered = kRegisters == 32 ? 2 * kDirectRows : kDirectRows;  // rows
constexpr int kPrefetchBytes = 4096;

// The weights of kVectors vectors of columns, decoded from the packed words when asked for.
template <class Format, class E, int kVectors>
class PackedColumns {
 public:
  PackedColumns(const Slab<Format>& slab, int column)
      : PackedColumns(slab, column, std::make_integer_sequence<int, kVectors>{}) {}

  Words operator()(int word, int step, int vector) const {
    const auto* pieces = pieces_ + word * kPanelWidth + vector * kLanes;
    return E::decode(decoders_[vector], read<Words>(pieces), word, step);
  }

 private:
  template <int... kVector>
  PackedColumns(const Slab<Format>& slab, int column, std::integer_sequence<int, kVector...>)
      : pieces_(slab.pieces + column), decoders_{{slab.headers, column + kVector * kLanes}...} {}

  const typename CpuRecord<Format>::Piece* pieces_;
  VectorDecoder<Format> decoders_[kVectors];
};

// Spreads the fetching of one more slab over all the steps of all the tiles.
template <int kMostRows, int kVectors, class Format, class E>
void plan_prefetch(const Slab<Format>& slab, Product<E>& product) {
  const uint32_t bytes = record_bytes(Format::kFormat, slab.depth);
  const uint32_t tiles = kPanelWidth / (kVectors * kLanes) * ceil_div(product.rows, kMostRows);
  const uint32_t steps = tiles * product.words * E::kSteps;
  product.stride = (bytes + steps - 1) / steps;
  product.ahead = slab.pieces->bytes + kPrefetchBytes;
}

template <class Format, class E>
void multiply_directly(const Slab<Format>& slab, Product<E>& product) {
  plan_prefetch<kDirectRows, kDirectVectors>(slab, product);
  for (int column = 0; column < kPanelWidth; column += kDirectVectors * kLanes) {
    const PackedColumns<Format, E, kDirectVectors> weights(slab, column);
    product.template sweep<kDirectRows, kDirectVectors>(weights, column);
  }
}

template <class Format, class E>
void multiply_through_buffer(const Slab<Format>& slab, Product<E>& product) {
  plan_prefetch<kBufferedRows, kBufferedVectors>(slab, product);
  typename Product<E>::Buffer buffer;
  for (int column = 0; column < kPanelWidth; column += kBufferedVectors * kLanes) {
    const PackedColumns<Format, E, kBufferedVectors> weights(slab, column);
    for (int word = 0, words = product.words; word < words; ++word) {
#pragma GCC unroll 12
      for (int step = 0; step < E::kSteps; ++step) {
#pragma GCC unroll 12
        for (int v = 0; v < kBufferedVectors; ++v) {
          buffer[word * E::kSteps + step][v] = weights(word, step, v);
        }
      }
    }
    product.sweep_buffer(buffer, column);
  }
}

// Every weight in a column of the slab includes its minimum, so the sum gains minimum * sum(x).
template <class Format, class T>
void add_minimums(const Slab<Format>& slab, const void* const* rows, int count, int64_t channel,
                  Sums* sums) {
  Floats minimums[kPanelWidth / kLanes];
  for (int v = 0; v < kPanelWidth / kLanes; ++v) {
    minimums[v] = VectorDecoder<Format>::template minimum<T>(slab.headers, v * kLanes);
  }
  for (int r = 0; r < count; ++r) {
    Floats lane_sums{};
    for (int k = 0; k < slab.depth; k += kLanes) {
      lane_sums += load(static_cast<const T*>(rows[r]) + channel + k);
    }
    const Floats x_sum = splat(sum_lanes(lane_sums));
    for (int v = 0; v < kPanelWidth / kLanes; ++v) {
      float* sum = sums[r] + v * kLanes;
      store(sum, multiply_add(minimums[v], x_sum, load(sum)));
    }
  }
}

// A row's result does not depend on `count` or on its place among the rows.
template <class Format, class T>
__attribute__((noinline)) void accumulate(const Slab<Format>& slab, const void* const* rows,
                                          int count, int64_t channel, Sums* sums) {
  using E = Engine<Format::kBits, T>;
  using Decoder = VectorDecoder<Format>;
  Product<E> product;
  product.sums = sums;
  product.rows = count;
  product.words = slab.depth / CpuRecord<Format>::kPieceChannels;
  for (int r = 0; r < count; ++r) {
    E::stage(static_cast<const T*>(rows[r]) + channel, slab.depth, product.x[r]);
  }
  for (int column = 0; column < kPanelWidth; column += kLanes) {
    store(product.scales + column, Decoder::template scale<T>(slab.headers, column));
  }
  // A decoder's `pair` is so short that it fits in the ports that the dot products leave idle.
  constexpr bool kDecodesForFree = E::kChannels == 2 && Decoder::kDecodesPairs;
  if (kDecodesForFree || count <= kMostUnbuffered) {
    multiply_directly(slab, product);
  } else {
    multiply_through_buffer(slab, product);
  }
  if constexpr (Format::kHasMinimum) add_minimums<Format, T>(slab, rows, count, channel, sums);
}

template <class Format, class T>
void multiply_panel(const Panels& weights, int64_t expert, int64_t panel, int64_t group_size,
                    const void* const* rows, int count, Sums* sums) {
  using Record = CpuRecord<Format>;
  memset(sums, 0, count * sizeof(Sums));
  const int depth = depth_for<Format>(group_size);
  for (int64_t group = 0; group < weights.groups; ++group) {
    Record& record = weights.record<Record>(expert, panel, group);
    for (int64_t k = 0; k < group_size; k += depth) {
      const int64_t step = k / kStepChannels<Format>;
      const Slab<Format> slab{record.headers(step), record.step_pieces(step), depth};
      accumulate<Format, T>(slab, rows, count, group * group_size + k, sums);
    }
  }
}

template <class Format, class T>
void multiply_slab(const void* header, const void* pieces, int depth, const void* const* rows,
                   int count, int64_t channel, Sums* sums) {
  const Headers<Format> headers{static_cast<const typename Format::Header*>(header), nullptr};
  const Slab<Format> slab{headers, static_cast<decltype(slab.pieces)>(pieces), depth};
  accumulate<Format, T>(slab, rows, count, channel, sums);
}

}  // namespace

template <class Format>
HalfMultipliers multipliers_of(DType half) {
  HalfMultipliers found{};
  with_half_type(half, [&](auto type) {
    found = {multiply_panel<Format, decltype(type)>, multiply_slab<Format, decltype(type)>};
  });
  return found;
}

template HalfMultipliers multipliers_of<OPYARD_FORMAT>(DType);

}  // namespace opyard::OPYARD_TARGET
