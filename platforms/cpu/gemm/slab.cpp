#include "platforms/cpu/gemm/slab.h"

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

// Weights of kVectors vectors of columns, straight from the packed words.
template <class E, int kVectors>
class Decoder {
 public:
  Decoder(const Slab& slab, int column) : pieces_(slab.pieces + column) {
    for (int v = 0; v < kVectors; ++v) {
      zeros_[v] =
          E::spread_zero(zero_extend(read<Bytes>(slab.record->zeros + column + v * kLanes)));
    }
  }

  Words operator()(int word, int step, int v) const {
    const auto* pieces = pieces_ + word * kPanelWidth + v * kLanes;
    return E::decode(read<Words>(pieces), zeros_[v], step);
  }

 private:
  const CpuPanels::Piece* pieces_;
  Words zeros_[kVectors];
};

template <class T, int kBit>
class Multiplier {
 public:
  Multiplier(const Slab& slab, int count, Sums* sums) : slab_(slab), count_(count), sums_(sums) {}

  void run(const T* const* rows, int64_t channel) {
    for (int r = 0; r < count_; ++r) E::stage(rows[r] + channel, slab_.depth, x_[r]);
    if (E::kDecodesForFree || count_ <= kMostUnbuffered) {
      sweep<kDirectRows, kDirectVectors>(
          [&](int column) { return Decoder<E, kDirectVectors>(slab_, column); });
    } else {
      Words buffer[kMaxSteps][kBufferedVectors];
      sweep<kBufferedRows, kBufferedVectors>([&](int column) { return decode(column, buffer); });
    }
  }

 private:
  using E = Engine<T, kBit>;
  static constexpr int kMaxSteps = kMaxDepth / E::kChannels;

  auto decode(int column, Words (*buffer)[kBufferedVectors]) const {
    const Decoder<E, kBufferedVectors> decoder(slab_, column);
    for (int word = 0, words = words_; word < words; ++word) {
#pragma GCC unroll 12
      for (int step = 0; step < E::kSteps; ++step) {
#pragma GCC unroll 12
        for (int v = 0; v < kBufferedVectors; ++v) {
          buffer[word * E::kSteps + step][v] = decoder(word, step, v);
        }
      }
    }
    return [=](int word, int step, int v) { return buffer[word * E::kSteps + step][v]; };
  }

  template <int kMostRows, int kVectors, class WeightsAt>
  void sweep(WeightsAt weights_at) {
    constexpr int kColumns = kVectors * kLanes;
    const int tiles = ceil_div(count_, kMostRows);
    // Memory that is fetched in a burst stalls the core, so the fetches are spread over every step.
    const int bytes = sizeof(*slab_.record) + words_ * kPanelWidth * kPieceBytes;
    const int stride = ceil_div(bytes, kPanelWidth / kColumns * tiles * words_ * E::kSteps);
    const uint8_t* ahead = slab_.pieces->bytes + kPrefetchBytes;
    for (int column = 0; column < kPanelWidth; column += kColumns) {
      const auto weights = weights_at(column);
      // Tiles are even: a last one of a row or two would wait on its own sums.
      for (int first = 0, left = tiles; left; --left, ahead += stride * words_ * E::kSteps) {
        with_constant<kMostRows>((count_ - first) / left, [&](auto rows) {
          tile<rows(), kVectors>(weights, first, column, ahead, stride);
          first += rows();
        });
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
    const uint16_t* scales = slab_.record->scales + column;
    Sums* const sums = sums_ + first;
#pragma GCC unroll 12
    for (int v = 0; v < kVectors; ++v) {
      const Floats scale = widen(read<Shorts>(scales + v * kLanes), T{});
#pragma GCC unroll 12
      for (int r = 0; r < kRows; ++r) {
        float* sum = sums[r] + column + v * kLanes;
        store(sum, multiply_add(partial[r][v], scale, load(sum)));
      }
    }
  }

  const Slab& slab_;
  const int count_;
  Sums* const sums_;
  const int words_ = slab_.depth * kBit / 32;
  alignas(64) typename E::Activation x_[kMaxRows][kMaxSteps];
};

}  // namespace

template <class T>
void accumulate(const Slab& slab, const T* const* rows, int count, int64_t channel, Sums* sums) {
  slab.bit == 4 ? Multiplier<T, 4>(slab, count, sums).run(rows, channel)
                : Multiplier<T, 8>(slab, count, sums).run(rows, channel);
}

template void accumulate(const Slab&, const Float16* const*, int, int64_t, Sums*);
template void accumulate(const Slab&, const BFloat16* const*, int, int64_t, Sums*);

}  // namespace opyard::OPYARD_TARGET
