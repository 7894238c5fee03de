// The ways in which a warp of the streamed kernel multiplies a panel's slab by eight tokens.
#pragma once

#include "platforms/nvidia/gemm/factored_slab.h"
#include "platforms/nvidia/gemm/fp8_operands.h"

namespace opyard::nvidia {

// Lane t of a token's quad has pairs t, t + 4, t + 8 and t + 12 of each quarter.
using SlabTokens = uint32_t[4][4];
using PanelSums = float[2][8];  // of each strip's two tiles

// The MMAs multiply by numbers that are exact in 16 bits, and their sums are scaled in float32.
template <class Variant>
class DecodedProduct {
 public:
  __device__ static void add(const Projection& p, char* slab, const SlabTokens& tokens,
                             PanelSums& sums) {
    if constexpr (Variant::kIsFactored) {
      if (FactoredReader<Variant>::template allows</*kPanels=*/1>(slab, slab)) {
        return add_factored(p, slab, tokens, sums);
      }
    }
    add_by_groups(p, slab, tokens, sums);
  }

 private:
  using Format = typename Variant::Format;
  using T = typename Variant::T;

  template <class Quarter>
  __device__ __forceinline__ static void multiply(const Quarter& q, int k16, uint32_t x0,
                                                  uint32_t x1, float (&partial)[2][4]) {
#pragma unroll
    for (int tile = 0; tile < 2; ++tile) {
      uint32_t a[4];
      q.template decode</*kScaled=*/false>(tile, k16, a);
      mma<T>(partial[tile], a, x0, x1);
    }
  }

  __device__ __forceinline__ static void add_by_groups(const Projection& p, char* slab,
                                                       const SlabTokens& tokens, PanelSums& sums) {
    using Reader = typename Variant::Reader;
    using Decoder = PairDecoder<Format, T>;
#pragma unroll
    for (int strip = 0; strip < 2; ++strip) {
      const Reader reader(p, slab, strip);
      typename Reader::Quarter q;
      float partial[2][4] = {}, token_sums[4] = {};
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter) {
        reader.read(quarter, q);
#pragma unroll
        for (int k16 = 0; k16 < 2; ++k16) {
          const uint32_t x0 = tokens[quarter][2 * k16], x1 = tokens[quarter][2 * k16 + 1];
          multiply(q, k16, x0, x1, partial);
          if constexpr (Format::kHasMinimum) sum_channels<T>(token_sums, x0, x1);
          if (!Reader::may_end_group(quarter, k16)) continue;
          for (int i = 0; i < 8; ++i) {
            const ColumnHeader& header = q.header(k16, /*lane_column=*/i / 2);
            sums[strip][i] += partial[i / 4][i % 4] * Decoder::scale(header);
            if constexpr (Format::kHasMinimum) {
              sums[strip][i] += token_sums[i % 2] * Decoder::minimum(header);
            }
            partial[i / 4][i % 4] = 0;
          }
          for (float& sum : token_sums) sum = 0;
        }
      }
    }
  }

  __device__ __forceinline__ static void add_factored(const Projection& p, char* slab,
                                                      const SlabTokens& tokens, PanelSums& sums) {
    using Reader = FactoredReader<Variant>;
#pragma unroll
    for (int strip = 0; strip < 2; ++strip) {
      const Reader reader(p, slab, strip);
      float partial[2][4] = {};
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter) {
        typename Reader::Quarter q;
        reader.read(quarter, q);
#pragma unroll
        for (int k16 = 0; k16 < 2; ++k16) {
          multiply(q, k16, tokens[quarter][2 * k16], tokens[quarter][2 * k16 + 1], partial);
        }
      }
      for (int i = 0; i < 8; ++i) sums[strip][i] += partial[i / 4][i % 4] * reader.unit(i / 2);
    }
  }
};

// Each warp rounds the tokens to FP8 for itself, which costs less than a launch.
template <class Format, class T>
struct Fp8Product {
  __device__ static void add(const Projection&, char* slab, const SlabTokens& tokens,
                             PanelSums& sums) {
    uint32_t pairs[16], codes[kFp8Steps][2];
    for (int i = 0; i < 16; ++i) pairs[i] = tokens[i / 4][i % 4];
    const Fp8Rounding<T, /*kLanes=*/4> rounding(pairs);
    for (int i = 0; i < 8; ++i)
      codes[i / 2][i % 2] = rounding.codes(pairs[2 * i], pairs[2 * i + 1]);
    // Lane t of each quad has the sums of tokens 2t and 2t + 1.
    const float token_scales[] = {__shfl_sync(~0u, rounding.scale(), lane() % 4 * 8),
                                  __shfl_sync(~0u, rounding.scale(), lane() % 4 * 8 + 4)};
#pragma unroll
    for (int number = 0; number < 4; ++number) {
      const int strip = number / 2, tile = number % 2;
      const Fp8Tile<Format> weights(
          slab, [&](int quad, int half) { return strip_column(strip, quad, 2 * tile + half); });
      float partial[4] = {};
#pragma unroll
      for (int step = 0; step < kFp8Steps; ++step) {
        mma_e4m3(partial, weights.operands[step], codes[step][0], codes[step][1]);
      }
      for (int i = 0; i < 4; ++i) {
        sums[strip][4 * tile + i] += partial[i] * token_scales[i % 2] * weights.scales[i / 2];
      }
    }
  }
};

}  // namespace opyard::nvidia
