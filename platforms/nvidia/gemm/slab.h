// From a panel's slab in shared memory to the operands of the matrix instructions.
//
// A warp reads a strip at a time: 16 columns from both halves of the panel, as two tiles. A tile's
// rows 0..7 come from the first half and 8..15 from the second, so a lane has a gate and its up.
//
//   quad          0  1  2  3   4   5   6   7
//   tile 0 takes  0  2  4  6   9  11  13  15
//   tile 1 takes  1  3  5  7   8  10  12  14
//
// A quad's columns are neighbours, for wide stores, and a tile's fall in different banks.
#pragma once

#include "platforms/nvidia/dequantize.h"
#include "platforms/nvidia/gemm/projection.h"

namespace opyard::nvidia {

__device__ inline int lane() { return threadIdx.x % kWarpSize; }
__device__ inline int first_column(int strip, int quad) { return 16 * strip + 2 * quad; }
__device__ inline bool swaps(int quad) { return quad >= 4; }

// With kWholeSlabs a group is a slab; otherwise it is a half or a quarter of one.
template <class T, int kBit, bool kWholeSlabs>
class StripReader {
  static constexpr int kPieces = kBit / 4, kPairs = 16 / kBit;  // in 32 channels, and in a word

 public:
  // What a lane needs of 32 channels, for each tile and half.
  struct Quarter {
    uint32_t words[kPieces][4], scales[4], zeros[4];

    // The operand of one tile, for the first or the second 16 channels.
    template <bool kScaled>
    __device__ __forceinline__ void decode(int tile, int step, uint32_t (&a)[4]) const {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int n = 2 * tile + i % 2, pair = 2 * step + i / 2;
        a[i] = packed_pair<T, kBit>(words[pair / kPairs][n], zeros[n], pair % kPairs);
        if (kScaled) a[i] = scale_pair<T>(a[i], scales[n]);
      }
    }
  };

  __device__ StripReader(const Projection& p, char* slab, int strip)
      : p_(p), slab_(slab), strip_(strip) {}

  // `q` must hold the quarter before, if there is one.
  __device__ __forceinline__ void read(int number, Quarter& q) const {
    const int per_group = kWholeSlabs ? 4 : p_.group_size / 32;
    const int group = kWholeSlabs ? 0 : per_group == 1 ? number : number / 2;
    auto& record =
        *reinterpret_cast<DevicePanels::Record*>(slab_ + group * int(p_.weights.record_bytes));
    const auto* pieces = record.pieces() + (number - group * per_group) * kPieces * kPanelWidth;
    for (int n = 0; n < kPieces; ++n) {
      load_matrices(q.words[n], pieces + n * kPanelWidth + column(lane() % 8, lane() / 8));
    }
    for (int i = 0; i < 4 && (number == 0 || !kWholeSlabs); ++i) {
      q.scales[i] = record.scales[column(lane() / 4, i)];
      q.zeros[i] = record.zeros[column(lane() / 4, i)];
    }
  }

 private:
  __device__ int column(int quad, int tile_and_half) const {
    return first_column(strip_, quad) + (tile_and_half / 2 ^ swaps(quad)) +
           tile_and_half % 2 * kGateWidth;
  }

  const Projection& p_;
  char* const slab_;
  const int strip_;
};

}  // namespace opyard::nvidia
