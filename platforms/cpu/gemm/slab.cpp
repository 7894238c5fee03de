// The main loop of the quantised GEMMs. It is compiled once for each format, as OPYARD_FORMAT.

#include "platforms/cpu/gemm/slab.h"

#include <utility>

#include "generated/decoders/cpu.h"
#include "platforms/cpu/gemm/engines.h"

namespace opyard::OPYARD_TARGET {
namespace {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

// A tile of rows x vectors keeps its sums in registers. It either decodes the weights as it goes,
// or reads them from a buffer that was decoded once for all the rows.
constexpr int kDirectRows = kRegisters == 32 ? 5 : 2, kDirectVectors = 4;
constexpr int kMostUnbuffered = kRegisters == 32 ? 2 * kDirectRows : kDirectRows;
// Two vectors keep the buffer within half of a 32 kB L1.
constexpr int kBufferedRows = kRegisters * 3 / 8, kBufferedVectors = 2;
constexpr int kPrefetchBytes = 4096;

// Calls `body` with `count`, from 1 to kMost, as a compile-time constant.
template <int kMost, class Body>
void with_constant(int count, Body body) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_constant<kMost - 1>(count, body);
  }
  body(std::integral_constant<int, kMost>{});
}

// The weights of kVectors vectors of columns, decoded from the packed words when asked for.
template <class Format, class T, int kVectors>
class PackedColumns {
 public:
  PackedColumns(const Slab<Format>& slab, int column)
      : PackedColumns(slab, column, std::make_integer_sequence<int, kVectors>{}) {}

  Words operator()(int word, int step, int vector) const {
    const auto* pieces = pieces_ + word * kPanelWidth + vector * kLanes;
    return Engine<Format, T>::decode(decoders_[vector], read<Words>(pieces), step);
  }

 private:
  template <int... kVector>
  PackedColumns(const Slab<Format>& slab, int column, std::integer_sequence<int, kVector...>)
      : pieces_(slab.pieces + column), decoders_{{*slab.header, column + kVector * kLanes}...} {}

  const typename CpuRecord<Format>::Piece* pieces_;
  VectorDecoder<Format, T> decoders_[kVectors];
};

template <class Format, class T>
class Multiplier {
 public:
  Multiplier(const Slab<Format>& slab, int count, Sums* sums)
      : slab_(slab), count_(count), sums_(sums) {}

  void run(const T* const* rows, int64_t channel) {
    for (int r = 0; r < count_; ++r) E::stage(rows[r] + channel, slab_.depth, x_[r]);
    if (E::kDecodesForFree || count_ <= kMostUnbuffered) {
      sweep<kDirectRows, kDirectVectors>(
          [&](int column) { return PackedColumns<Format, T, kDirectVectors>(slab_, column); });
    } else {
      Words buffer[kMaxSteps][kBufferedVectors];
      sweep<kBufferedRows, kBufferedVectors>([&](int column) { return decode(column, buffer); });
    }
    if constexpr (Format::kHasMinimum) {
      for (int r = 0; r < count_; ++r) add_minimums(rows[r] + channel, sums_[r]);
    }
  }

 private:
  using E = Engine<Format, T>;
  using Decoder = VectorDecoder<Format, T>;
  using Record = CpuRecord<Format>;
  static constexpr int kMaxSteps = kMaxDepth / E::kChannels;

  auto decode(int column, Words (*buffer)[kBufferedVectors]) const {
    const PackedColumns<Format, T, kBufferedVectors> weights(slab_, column);
    for (int word = 0, words = words_; word < words; ++word) {
#pragma GCC unroll 12
      for (int step = 0; step < E::kSteps; ++step) {
#pragma GCC unroll 12
        for (int v = 0; v < kBufferedVectors; ++v) {
          buffer[word * E::kSteps + step][v] = weights(word, step, v);
        }
      }
    }
    return [=](int word, int step, int v) { return buffer[word * E::kSteps + step][v]; };
  }

  // Covers the rows and the panel's columns with tiles.
  template <int kMostRows, int kVectors, class WeightsAt>
  void sweep(WeightsAt weights_at) {
    constexpr int kColumns = kVectors * kLanes;
    const int tiles = ceil_div(count_, kMostRows), tile_steps = words_ * E::kSteps;
    // Memory that is fetched in a burst stalls the core, so the fetches are spread over every step.
    const int slab_bytes = sizeof(Record) + words_ * kPanelWidth * Record::kPieceBytes;
    const int stride = ceil_div(slab_bytes, kPanelWidth / kColumns * tiles * tile_steps);
    const uint8_t* ahead = slab_.pieces->bytes + kPrefetchBytes;
    for (int column = 0; column < kPanelWidth; column += kColumns) {
      const auto weights = weights_at(column);
      // Tiles are about equal, since a last one of a row or two would wait on its own sums.
      for (int first = 0, tiles_left = tiles; tiles_left > 0; --tiles_left) {
        with_constant<kMostRows>((count_ - first) / tiles_left, [&](auto rows) {
          tile<rows(), kVectors>(weights, first, column, ahead, stride);
          first += rows();
        });
        ahead += stride * tile_steps;
      }
    }
  }

  template <int kRows, int kVectors, class Weights>
  void tile(const Weights& weights, int first, int column, const uint8_t* ahead, int stride) {
    const auto* x = x_ + first;
    Floats partial[kRows][kVectors] = {};
    for (int word = 0; word < words_; ++word) {
#pragma GCC unroll 12
      for (int step = 0; step < E::kSteps; ++step, ahead += stride) {
        __builtin_prefetch(ahead);
        Words w[kVectors];
#pragma GCC unroll 12
        for (int v = 0; v < kVectors; ++v) w[v] = weights(word, step, v);
#pragma GCC unroll 12
        for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 12
          for (int v = 0; v < kVectors; ++v) {
            partial[r][v] = E::add_product(partial[r][v], w[v], x[r][word * E::kSteps + step]);
          }
        }
      }
    }
    const typename Format::Header& header = *slab_.header;
    Sums* const sums = sums_ + first;
#pragma GCC unroll 12
    for (int v = 0; v < kVectors; ++v) {
      const Floats scale = Decoder::scale(header, column + v * kLanes);
#pragma GCC unroll 12
      for (int r = 0; r < kRows; ++r) {
        float* sum = sums[r] + column + v * kLanes;
        store(sum, multiply_add(partial[r][v], scale, load(sum)));
      }
    }
  }

  // All of a column's weights in the slab include its minimum, which so adds minimum * sum(x).
  void add_minimums(const T* x, Sums& sums) const {
    Floats lane_sums{};
    for (int k = 0; k < slab_.depth; k += kLanes) lane_sums += load(x + k);
    const Floats x_sum = splat(sum_lanes(lane_sums));
    for (int column = 0; column < kPanelWidth; column += kLanes) {
      const Floats minimum = Decoder::minimum(*slab_.header, column);
      store(sums + column, multiply_add(minimum, x_sum, load(sums + column)));
    }
  }

  const Slab<Format>& slab_;
  const int count_;
  Sums* const sums_;
  const int words_ = slab_.depth / Record::kPieceChannels;  // of each column
  alignas(64) typename E::Activation x_[kMaxRows][kMaxSteps];
};

}  // namespace

template <class Format, class T>
void accumulate(const Slab<Format>& slab, const T* const* rows, int count, int64_t channel,
                Sums* sums) {
  Multiplier<Format, T>(slab, count, sums).run(rows, channel);
}

template void accumulate(const Slab<OPYARD_FORMAT>&, const Float16* const*, int, int64_t, Sums*);
template void accumulate(const Slab<OPYARD_FORMAT>&, const BFloat16* const*, int, int64_t, Sums*);

}  // namespace opyard::OPYARD_TARGET
