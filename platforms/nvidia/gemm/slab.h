// From a panel's slab in shared memory to the operands of the matrix instructions.
//
// A warp reads a strip at a time: 16 columns from each half of the panel, as two tiles. A tile's
// rows 0..7 come from the first half and 8..15 from the second, so a lane has a gate and its up.
//
//   quad          0  1  2  3   4   5   6   7
//   tile 0 takes  0  2  4  6   9  11  13  15
//   tile 1 takes  1  3  5  7   8  10  12  14
//
// A quad's columns are neighbours, for wide stores, and a tile's fall in different banks.
#pragma once

#include "generated/decoders/nvidia.h"
#include "platforms/nvidia/gemm/decoder.h"
#include "platforms/nvidia/gemm/projection.h"

namespace opyard::nvidia {

__device__ inline int first_column(int strip, int quad) { return 16 * strip + 2 * quad; }
__device__ inline bool swaps(int quad) { return quad >= 4; }

// A lane has four columns of the panel, numbered 2 * tile + the half of the panel.
__device__ inline int strip_column(int strip, int quad, int lane_column) {
  const int tile = lane_column / 2, half = lane_column % 2;
  return half * kGateWidth + first_column(strip, quad) + (swaps(quad) ? 1 - tile : tile);
}

// Each variant is compiled on its own, so only the formats that are tuned get a second one.
template <class Format>
constexpr bool kHasWholeSlabVariant =
    has_half_scales(Format::kFormat) || Format::kFormat == opyard::Format::fp8 ||
    Format::kFormat == opyard::Format::nvfp4;

// With kWholeSlabs a group is a slab. Otherwise a slab holds 1, 2, 4 or 8 groups.
template <class Format, class T, bool kWholeSlabs>
class StripReader {
  using Record = DeviceRecord<Format>;
  using Decoder = PairDecoder<Format, T>;

  static constexpr int kQuarter = kSlab / 4, kStep = kStepChannels<Format>;
  static constexpr int kSteps = kQuarter / kStep;  // in a quarter
  static constexpr int kStepPieces = Record::kStepPieces;
  static constexpr int kPairs = DevicePacking<Format>::kPairs;
  static constexpr bool kHasOneHeader = kWholeSlabs && !Format::kHasSubgroups;  // for the slab
  static constexpr int kHeaders = kHasOneHeader ? 1 : kSteps;  // that a quarter may lie under

 public:
  // What a lane needs of a quarter of the slab, which is 32 channels. A matrix instruction takes
  // 16, and `k16` says which.
  struct Quarter {
    uint32_t codes[kSteps * kStepPieces][4];
    ColumnHeader headers[kHeaders][4];

    __device__ const ColumnHeader& header(int k16, int lane_column) const {
      return headers[k16 % kHeaders][lane_column];
    }

    // Gives one tile's operand: its whole weights if kScaled, and else their values.
    template <bool kScaled>
    __device__ __forceinline__ void decode(int tile, int k16, uint32_t (&a)[4]) const {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int lane_column = 2 * tile + i % 2, pair = 2 * k16 + i / 2;
        const ColumnHeader& h = header(k16, lane_column);
        const uint32_t two = codes[pair / kPairs][lane_column] >> (pair % kPairs * Format::kBits);
        const Pair<T> values = pair_values<Format, T>(h, two, pair % (kStep / 8));
        a[i] = pair_bits(kScaled ? Decoder::weights(h, values) : values);
      }
    }
  };

  // Whether the channels after these may lie under another header.
  __device__ static constexpr bool may_end_group(int quarter, int k16) {
    const int end = quarter * kQuarter + 16 * (k16 + 1);
    return end % (kHasOneHeader ? kSlab : kStep) == 0;
  }

  __device__ StripReader(const Projection& p, char* slab, int strip)
      : p_(p), slab_(slab), strip_(strip) {}

  // `q` must hold the quarter before, if there is one.
  __device__ __forceinline__ void read(int quarter, Quarter& q) const {
#pragma unroll
    for (int s = 0; s < kSteps; ++s) {
      const int step = quarter * kSteps + s, group = group_of(step);
      Record& record = *reinterpret_cast<Record*>(slab_ + group * int(p_.weights.record_bytes));
      const int step_in_group = step - group * group_steps();
      const auto* pieces = record.step_pieces(step_in_group);
      for (int i = 0; i < kStepPieces; ++i) {
        load_codes(pieces + i * kPanelWidth, q.codes[s * kStepPieces + i]);
      }
      if (kHasOneHeader && step > 0) continue;
      for (int i = 0; i < 4; ++i) {
        q.headers[s % kHeaders][i] =
            ColumnHeader::of(record.headers(step_in_group), column(lane() / 4, i));
      }
    }
  }

 private:
  __device__ int group_steps() const { return (kWholeSlabs ? kSlab : p_.group_size) / kStep; }

  // step / group_steps(), without a division.
  __device__ int group_of(int step) const {
    if (kWholeSlabs) return 0;
    if (group_steps() == 1) return step;
    if (group_steps() == 2 || (kStep == 32 && kHasWholeSlabVariant<Format>)) return step / 2;
    return group_steps() == 4 ? step / 4 : 0;
  }

  __device__ int column(int quad, int lane_column) const {
    return strip_column(strip_, quad, lane_column);
  }

  __device__ void load_codes(const Piece<16>* pieces, uint32_t (&codes)[4]) const {
    load_matrices(codes, pieces + column(lane() % 8, lane() / 8));
  }
  __device__ void load_codes(const Piece<8>* pieces, uint32_t (&codes)[4]) const {
    for (int i = 0; i < 4; ++i) codes[i] = lane_codes(pieces[column(lane() / 4, i)]);
  }

  const Projection& p_;
  char* const slab_;
  const int strip_;
};

// What a kernel is compiled for. A kGroupSize of 0 stands for any that fits slabs.
template <class Format_, class T_, int kGroupSize_>
struct SlabVariant {
  using Format = Format_;
  using T = T_;
  static constexpr int kGroupSize = kGroupSize_;
  static constexpr bool kIsFactored =
      std::is_same_v<T, BFloat16> && Factoring<Format>::kGroupSize > 0 && kGroupSize > 0;

  using Reader = StripReader<Format, T, kGroupSize == kSlab>;
};

// Calls `body` with a value of the projection's SlabVariant.
template <class Format, class Body>
void with_slab_variant(const Projection& p, Body body) {
  with_half_type(p.dtype, [&](auto type) {
    using T = decltype(type);
    if constexpr (kHasWholeSlabVariant<Format>) {
      if (p.group_size == kSlab) return body(SlabVariant<Format, T, kSlab>{});
    }
    using Factored = SlabVariant<Format, T, Factoring<Format>::kGroupSize>;
    if constexpr (Factored::kIsFactored) {
      if (p.group_size == Factored::kGroupSize) return body(Factored{});
    }
    body(SlabVariant<Format, T, 0>{});
  });
}

}  // namespace opyard::nvidia
