// The main loop for int8 activations.
//
// A weight is `byte * scale + offset`, where the byte comes from the format's decoder. So a step of
// channels adds `dot(bytes, codes) * scale * block.scale + offset * block.sum` to a sum. For
// symmetric weights the second term is `-zero * sum(codes)` times the same scales, so the dot
// product starts from that integer, which saves a multiplication.
//
// A few rows decode the weights as they go. More rows share a buffer of decoded weights. The
// arithmetic is the same both ways.

#include <algorithm>

#include "generated/decoders/cpu.h"
#include "platforms/cpu/cache_line.h"
#include "platforms/cpu/gemm/byte_dots.h"
#include "platforms/cpu/gemm/multiplier.h"
#include "platforms/cpu/gemm/packing.h"
#include "platforms/cpu/registers.h"

namespace opyard::OPYARD_TARGET {
namespace {

constexpr int kPanelVectors = kPanelWidth / kLanes;
// A tile has two registers for each row and vector: its integer sums, and its float sums.
constexpr int kBufferedVectors = kRegisters == 32 ? 4 : 2;
#if defined(__AVX512F__) && !defined(__AVX512VNNI__)
constexpr int kBufferedRows = 2;  // a third would leave too few registers for the 16-bit products
#else
constexpr int kBufferedRows = 3;
#endif
constexpr int direct_vectors(int rows) {
  return rows <= 2 ? kBufferedVectors : kBufferedVectors / 2;
}
// Without dot products of bytes, decoding is a small part of the work.
constexpr int kMostDirectRows = kHasByteDots ? 4 : 1;
// A tile takes this many channels before it stores its sums. The buffer for them stays in L1.
constexpr int kDirectChannels = 64, kBufferChannels = 256;
// Weights are prefetched this far past the end of the channels that the tiles are taking.
constexpr int kPrefetchBytes = 2048;

// The part of a block that lies under one step of the weights.
template <int kQuads>
struct RowStep {
  RowStep(const void* row, uint64_t step) {
    constexpr unsigned kStepsInBlock = kBlockQuads / kQuads;
    const Int8Block& block = static_cast<const Int8Block*>(row)[step / kStepsInBlock];
    const int half = step % kStepsInBlock;
    codes = block.codes + half * kQuads * kQuadChannels;
    scale = &block.scale;
    sum = kStepsInBlock == 1 ? &block.sum : &block.half_sums[half];
  }

  const int8_t* codes;
  const float* scale;
  const ActivationSum* sum;
};

// Adds steps `first` to `first + count - 1` to a tile of the sums: kRows rows, and kVectors vectors
// from `column` on. If `first` is 0, the sums are overwritten.
//
// `next_weights()` gives the next step's weights, with `bytes(quad, v)`, `scale(v)` and
// `offset(v)`. A burst of prefetches stalls the core, so `prefetch(quad)` runs before each quad.
template <class Dot, int kQuads, bool kIsSymmetric, int kRows, int kVectors, class NextWeights,
          class Prefetch>
__attribute__((always_inline)) inline void add_to_tile(NextWeights next_weights, Prefetch prefetch,
                                                       const void* const* rows, int64_t first,
                                                       int64_t count, Sums* sums, int column) {
  constexpr int kRun = std::min(Dot::kRun, kQuads);
  // Symmetric weights' dot products start from the row's `dot_start`. A 16-bit sum has no room for
  // it, so there it is added at the end.
  constexpr bool kAddsStartFirst = kIsSymmetric && !Dot::kIsNarrow;
  constexpr bool kAddsStartLast = kIsSymmetric && Dot::kIsNarrow;
  Floats tile[kRows][kVectors];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      tile[r][v] = first == 0 ? Floats{} : load(sums[r] + column + v * kLanes);
    }
  }
  for (int64_t step = first; step < first + count; ++step) {
    const auto& weights = next_weights();
    Ints dots[kRows][kVectors], run[kRows][kVectors];
#pragma GCC unroll 8
    for (int quad = 0; quad < kQuads; ++quad) {
      prefetch(quad);
      Words bytes[kVectors];
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) bytes[v] = weights.bytes(quad, v);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const RowStep<kQuads> row(rows[r], step);
        const Words x = Words{} + read<uint32_t>(row.codes + quad * kQuadChannels);
        const int32_t start = kAddsStartFirst && quad == 0 ? row.sum->dot_start : 0;
#pragma GCC unroll 8
        for (int v = 0; v < kVectors; ++v) {
          if (quad % kRun == 0) run[r][v] = Ints{} + start;
          run[r][v] = in_register(Dot::add(run[r][v], bytes[v], x));
          if ((quad + 1) % kRun != 0 && quad + 1 < kQuads) continue;
          dots[r][v] = (quad < kRun ? Ints{} : dots[r][v]) + Dot::finish(run[r][v]);
        }
      }
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const Floats scale = weights.scale(v), offset = kIsSymmetric ? Floats{} : weights.offset(v);
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
        const RowStep<kQuads> row(rows[r], step);
        if constexpr (!kIsSymmetric) {
          tile[r][v] = multiply_add(offset, splat(row.sum->of_values), tile[r][v]);
        }
        if constexpr (kAddsStartLast) dots[r][v] += row.sum->dot_start;
        tile[r][v] = multiply_add(to_floats(dots[r][v]), scale * *row.scale, tile[r][v]);
      }
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) store(sums[r] + column + v * kLanes, tile[r][v]);
  }
}

// Walks through a panel's steps, which are one stream of memory.
template <class Format>
class Steps {
 public:
  Steps(uint8_t* panel, int64_t group_size)
      : record_(reinterpret_cast<Record*>(panel)), count_(group_size / kStepChannels<Format>) {}

  Headers<Format> headers() const { return record_->headers(step_); }
  const typename CpuRecord<Format>::Piece* pieces() const { return record_->step_pieces(step_); }

  // Moves on, and returns the place that it left.
  Steps take() {
    const Steps taken = *this;
    if (++step_ == count_) {
      record_ = reinterpret_cast<Record*>(record_->subheader(step_));
      step_ = 0;
    }
    return taken;
  }

 private:
  using Record = CpuRecord<Format>;

  Record* record_;
  int64_t step_ = 0;
  int64_t count_;  // in a record
};

// One step's weights from `column` on, decoded when they are asked for.
template <class Format, class T>
class PackedStep {
 public:
  using Decoder = VectorDecoder<Format>;
  using Dot = ByteDot<Decoder::kLargestByte>;
  static constexpr int kQuads = kStepChannels<Format> / kQuadChannels;
  static constexpr bool kIsSymmetric = !Format::kHasZero && !Format::kHasMinimum;
  static constexpr int kByteShift = Dot::kIsSigned ? 128 : 0;  // what `bytes` takes from each

  static constexpr RowForm row_form() {
    if constexpr (kIsSymmetric) return {Format::kBits == 4, true, Decoder::kZero - kByteShift};
    return {Format::kBits == 4, false, 0};
  }

  PackedStep(const Steps<Format>& steps, int column)
      : headers_(steps.headers()), pieces_(steps.pieces() + column), column_(column) {}

  __attribute__((always_inline)) Words bytes(int quad, int v) const {
    constexpr int kQuadsInPiece = 8 / Format::kBits;
    const int piece = quad / kQuadsInPiece, column = column_ + v * kLanes;
    const Words words = read<Words>(pieces_ + piece * kPanelWidth + v * kLanes);
    const Words bytes = Decoder(headers_, column).bytes({words, piece, quad % kQuadsInPiece});
    return Dot::kIsSigned ? bytes ^ kSignsOfBytes : bytes;
  }

  Floats scale(int v) const { return Decoder::template scale<T>(headers_, column_ + v * kLanes); }

  Floats offset(int v) const {
    const int column = column_ + v * kLanes;
    Floats zero;
    if constexpr (Format::kHasZero) {
      zero = Decoder(headers_, column).zero() - float{kByteShift};
    } else {
      zero = splat(Decoder::kZero - kByteShift);
    }
    if constexpr (Format::kHasMinimum) {
      return multiply_add(-zero, scale(v), Decoder::template minimum<T>(headers_, column));
    } else {
      return -zero * scale(v);
    }
  }

 private:
  const Headers<Format> headers_;
  const typename CpuRecord<Format>::Piece* const pieces_;
  const int column_;
};

template <class Format, class T, int kRows>
void multiply_directly(Steps<Format> steps, int64_t count, const void* const* rows, Sums* sums) {
  using Step = PackedStep<Format, T>;
  constexpr int kVectors = direct_vectors(kRows), kTiles = kPanelVectors / kVectors;
  constexpr int kChunkSteps = kDirectChannels / kStepChannels<Format>;
  // This counts a header for every step, as small groups have.
  constexpr int kTileBytes = (header_bytes(Format::kFormat) + step_bytes(Format::kFormat)) / kTiles;
  constexpr int kTileLines = ceil_div(kTileBytes, kCacheLineBytes);
  constexpr int kChunkBytes = kChunkSteps * step_bytes(Format::kFormat);
  for (int64_t first = 0; first < count; first += kChunkSteps) {
    const Steps<Format> chunk = steps;
    const uint8_t* ahead = steps.pieces()->bytes + kChunkBytes + kPrefetchBytes;
    for (int column = 0; column < kPanelWidth; column += kVectors * kLanes) {
      steps = chunk;
      const auto next_weights = [&]() __attribute__((always_inline)) {
        return Step(steps.take(), column);
      };
      const auto prefetch = [&](int quad) __attribute__((always_inline)) {
        const int end = (quad + 1) * kTileLines / Step::kQuads;
#pragma GCC unroll 64
        for (int line = quad * kTileLines / Step::kQuads; line < end; ++line) {
          __builtin_prefetch(ahead + line * kCacheLineBytes);
        }
        if (quad == Step::kQuads - 1) ahead += kTileBytes;
      };
      add_to_tile<typename Step::Dot, Step::kQuads, Step::kIsSymmetric, kRows, kVectors>(
          next_weights, prefetch, rows, first, lesser(kChunkSteps, count - first), sums, column);
    }
  }
}

// One step of one tile's columns, decoded.
template <int kQuads>
struct BufferedStep {
  Words bytes(int quad, int v) const { return in_register(quads[quad][v]); }
  Floats scale(int v) const { return scales[v]; }
  Floats offset(int v) const { return offsets[v]; }

  Words quads[kQuads][kBufferedVectors];
  Floats scales[kBufferedVectors], offsets[kBufferedVectors];
};

template <int kQuads>
struct Buffer {
  static constexpr int kSteps = kBufferChannels / (kQuads * kQuadChannels);
  static constexpr int kTiles = kPanelVectors / kBufferedVectors;

  BufferedStep<kQuads> steps[kTiles][kSteps];
  int64_t first_step;
  int count;
  const uint8_t *next, *next_end;  // the packed weights that it will hold next
};

// It does not depend on the format, so several formats share each instantiation.
template <class Dot, int kQuads, bool kIsSymmetric>
__attribute__((noinline)) void multiply_buffer(const Buffer<kQuads>& buffer,
                                               const void* const* rows, int count, Sums* sums) {
  // Each step of each tile prefetches a share of the next weights.
  const int row_tiles = ceil_div(count, kBufferedRows);
  const int share =
      ceil_div(int(buffer.next_end - buffer.next), row_tiles * buffer.kTiles * buffer.count);
  const uint8_t* ahead = buffer.next;
  for (int first = 0, tiles_left = row_tiles; tiles_left > 0; --tiles_left) {
    with_constant<kBufferedRows>((count - first) / tiles_left, [&](auto tile_rows) {
      for (int tile = 0; tile < buffer.kTiles; ++tile) {
        const BufferedStep<kQuads>* step = buffer.steps[tile];
        const auto next_weights = [&]() -> const BufferedStep<kQuads>& { return *step++; };
        const auto prefetch = [&](int quad) __attribute__((always_inline)) {
          if (quad > 0) return;
          for (int at = 0; at < share; at += kCacheLineBytes) __builtin_prefetch(ahead + at);
          ahead += share;
        };
        add_to_tile<Dot, kQuads, kIsSymmetric, tile_rows(), kBufferedVectors>(
            next_weights, prefetch, rows + first, buffer.first_step, buffer.count, sums + first,
            tile * kBufferedVectors * kLanes);
      }
      first += tile_rows();
    });
  }
}

template <class Format, class T>
void multiply_through_buffer(Steps<Format> steps, int64_t step_count, const void* const* rows,
                             int count, Sums* sums) {
  using Step = PackedStep<Format, T>;
  Buffer<Step::kQuads> buffer;
  for (buffer.first_step = 0; buffer.first_step < step_count; buffer.first_step += buffer.kSteps) {
    buffer.count = lesser(buffer.kSteps, step_count - buffer.first_step);
    const uint8_t* const start = steps.pieces()->bytes;
    for (int step = 0; step < buffer.count; ++step) {
      const Steps<Format> taken = steps.take();
      for (int tile = 0; tile < buffer.kTiles; ++tile) {
        const Step packed(taken, tile * kBufferedVectors * kLanes);
        auto& decoded = buffer.steps[tile][step];
#pragma GCC unroll 4
        for (int v = 0; v < kBufferedVectors; ++v) {
#pragma GCC unroll 8
          for (int quad = 0; quad < Step::kQuads; ++quad) {
            decoded.quads[quad][v] = packed.bytes(quad, v);
          }
          decoded.scales[v] = packed.scale(v);
          if constexpr (!Step::kIsSymmetric) decoded.offsets[v] = packed.offset(v);
        }
      }
    }
    buffer.next = steps.pieces()->bytes;
    buffer.next_end = buffer.next + (buffer.next - start);
    multiply_buffer<typename Step::Dot, Step::kQuads, Step::kIsSymmetric>(buffer, rows, count,
                                                                          sums);
  }
}

template <class Format, class T>
void multiply_panel(const Panels& weights, int64_t expert, int64_t panel, int64_t group_size,
                    const void* const* rows, int count, Sums* sums) {
  const Steps<Format> steps(weights.address(expert, panel), group_size);
  const int64_t step_count = weights.groups * (group_size / kStepChannels<Format>);
  if (count > kMostDirectRows) {
    return multiply_through_buffer<Format, T>(steps, step_count, rows, count, sums);
  }
  with_constant<kMostDirectRows>(count, [&](auto tile_rows) {
    multiply_directly<Format, T, tile_rows()>(steps, step_count, rows, sums);
  });
}

template <class Format, class T>
void multiply_quarter(const Panels& weights, int64_t panel, int column, int64_t group_size,
                      const void* row, Sums* sums) {
  using Step = PackedStep<Format, T>;
  Steps<Format> steps(weights.address(0, panel), group_size);
  const int64_t step_count = weights.groups * (group_size / kStepChannels<Format>);
  add_to_tile<typename Step::Dot, Step::kQuads, Step::kIsSymmetric, 1, kQuarterWidth / kLanes>(
      [&] { return Step(steps.take(), column); }, /*prefetch=*/[](int) {}, &row, 0, step_count,
      sums, column);
}

template <class Format, class T>
constexpr Int8Multipliers kMultipliers{PackedStep<Format, T>::row_form(), multiply_panel<Format, T>,
                                       multiply_quarter<Format, T>};

}  // namespace

Int8Multipliers find_int8_multipliers(Format format, DType half) {
  Int8Multipliers found{};
  with_format(CpuFormats{}, format, [&](auto type) {
    using Found = decltype(type);
    if constexpr (has_fp8_codes(Found::kFormat)) {
      fail(OPYARD_UNSUPPORTED_ERROR, "activations: int8 does not suit fp8 weights");
    } else if constexpr (has_half_scales(Found::kFormat)) {
      with_half_type(half, [&](auto scale) { found = kMultipliers<Found, decltype(scale)>; });
    } else {
      found = kMultipliers<Found, Float16>;  // its scales have one dtype
    }
  });
  return found;
}

}  // namespace opyard::OPYARD_TARGET
