// Reads a strip as slab.h does, but in the shorter way of a format's Factoring.
#pragma once

#include "platforms/nvidia/gemm/slab.h"

namespace opyard::nvidia {

template <class Variant>
class FactoredReader {
  using Format = typename Variant::Format;
  using Record = DeviceRecord<Format>;
  using Factors = Factoring<Format>;

  static constexpr int kQuarter = kSlab / 4, kStep = kStepChannels<Format>;
  static constexpr int kSteps = kQuarter / kStep;  // in a quarter
  static constexpr int kGroups = kSlab / Variant::kGroupSize;
  static constexpr int kGroupSteps = Variant::kGroupSize / kStep;
  static constexpr int kRecordBytes = record_bytes(Format::kFormat, Variant::kGroupSize);

 public:
  struct Quarter {
    uint32_t codes[kSteps][4];
    uint32_t bytes[kSteps][2];  // of the lane's two neighbouring columns in each half of the panel

    // Gives one tile's operand: its weights, each over its column's unit.
    template <bool>
    __device__ __forceinline__ void decode(int tile, int k16, uint32_t (&a)[4]) const {
      const int first_tile = swaps(lane() / 4);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int half = i % 2, pair = 2 * k16 + i / 2;
        const Pair<BFloat16> both =
            Factors::factors(widen_bytes(bytes[k16 % kSteps][half], first_tile, 1 - first_tile));
        const Pair<BFloat16> factor = tile == 0 ? __low2bfloat162(both) : __high2bfloat162(both);
        a[i] = pair_bits(__hmul2(e2m1_bits(word(2 * tile + half), pair), factor));
      }
    }

    // A column's four pairs, one in each nibble of a half.
    __device__ uint32_t word(int lane_column) const {
      if (kSteps == 1) return codes[0][lane_column];
      return __byte_perm(codes[0][lane_column], codes[kSteps - 1][lane_column], 0x5140);
    }
  };

  // Whether the slabs of kPanels panels can be read in this way, with the units of those at
  // `other`. Every lane must call it.
  template <int kPanels>
  __device__ static bool allows(const char* slabs, const char* other) {
    constexpr int kChunks = sizeof(typename Format::Header) / sizeof(uint4);  // of a header
    constexpr int kAllChunks = kPanels * kGroups * kChunks;
    bool is_fit = true;
#pragma unroll
    for (int first = 0; first < kAllChunks; first += kWarpSize) {
      const int number = (first + lane()) % kAllChunks, record = number / kChunks;
      const int chunk = number % kChunks * sizeof(uint4);
      const auto mine = *reinterpret_cast<const uint4*>(slabs + record * kRecordBytes + chunk);
      const auto theirs = *reinterpret_cast<const uint4*>(
          other + record / kGroups * kGroups * kRecordBytes + chunk);
      for (int i = 0; i < 4; ++i) is_fit &= Factors::allows((&mine.x)[i], (&theirs.x)[i]);
    }
    return __all_sync(~0u, is_fit);
  }

  __device__ FactoredReader(const Projection&, char* slab, int strip)
      : slab_(slab), strip_(strip) {}

  __device__ __forceinline__ void read(int quarter, Quarter& q) const {
#pragma unroll
    for (int s = 0; s < kSteps; ++s) {
      const int step = quarter * kSteps + s;
      Record& from = record(step / kGroupSteps);
      load_codes(from.step_pieces(step % kGroupSteps), q.codes[s]);
      const uint8_t* bytes = Factors::bytes(from.headers(step % kGroupSteps));
      for (int half = 0; half < 2; ++half) {
        const int column = half * kGateWidth + first_column(strip_, lane() / 4);
        q.bytes[s][half] = *reinterpret_cast<const uint16_t*>(bytes + column);
      }
    }
  }

  __device__ float unit(int lane_column) const {
    const int column = strip_column(strip_, lane() / 4, lane_column);
    return Factors::unit(ColumnHeader::of(record(0).headers(0), column));
  }

 private:
  __device__ Record& record(int group) const {
    return *reinterpret_cast<Record*>(slab_ + group * kRecordBytes);
  }

  __device__ void load_codes(const Piece<16>* pieces, uint32_t (&codes)[4]) const {
    load_matrices(codes, pieces + strip_column(strip_, lane() % 8, lane() / 8));
  }
  __device__ void load_codes(const Piece<8>* pieces, uint32_t (&codes)[4]) const {
    for (int i = 0; i < 4; ++i) {
      const Piece<8>& piece = pieces[strip_column(strip_, lane() / 4, i)];
      codes[i] = reinterpret_cast<const uint16_t*>(piece.bytes)[lane() % 4];
    }
  }

  char* const slab_;
  const int strip_;
};

}  // namespace opyard::nvidia
