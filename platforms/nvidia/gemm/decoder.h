// What a file in formats/ gives NVIDIA's main loops, and what such files have in common.
#pragma once

#include "platforms/nvidia/pairs.h"
#include "platforms/simt/gemm/packing.h"

namespace opyard::nvidia {

// Decodes one column of a record, two codes at a time, for activations of type T. It has:
//
//   static of(header, column)  This should only load, since the loops call it well ahead of its
//   use. values(codes)    the numbers that the codes in the low bits of each half stand for, before
//   the
//                    scale. They must be exact in T. The other bits of `codes` are not cleared.
//   scale()          in float32, by which the tiled and streamed kernels multiply their sums
//   minimum()        in float32, if the format has one
//   weights(values)  the two whole weights, rounded to T, which the wgmma kernel multiplies by
template <class Format, class T>
struct PairDecoder;

// Gives q - z with no conversion: OR the code into the mantissa of a power of two whose last bit is
// worth 1, do the same to the zero point, and subtract.
template <class T, int kBits>
__device__ Pair<T> codes_minus_zero(uint32_t codes, uint32_t zero) {
  constexpr bool kFloat16 = std::is_same_v<T, Float16>;
  static_assert(kBits <= (kFloat16 ? 10 : 7), "a code must fit in the mantissa");
  constexpr uint32_t kBothHalves = 0x10001, kMask = ((1 << kBits) - 1) * kBothHalves;
  constexpr uint32_t kPower = (kFloat16 ? 0x6400 : 0x4300) * kBothHalves;  // 1024 or 128
  return __hsub2(as_pair<T>(mask_and_set(codes, kMask, kPower)),
                 as_pair<T>(zero * kBothHalves + kPower));
}

// This lane's fourth of a piece, with its two halves in the two halves of a word.
__device__ inline uint32_t lane_codes(const Piece<16>& piece) {
  return reinterpret_cast<const uint32_t*>(piece.bytes)[threadIdx.x % 4];
}
__device__ inline uint32_t lane_codes(const Piece<8>& piece) {
  return __byte_perm(reinterpret_cast<const uint16_t*>(piece.bytes)[threadIdx.x % 4], 0, 0x4140);
}

// Adds the sum of 16 channels of each token to that token's entries of an `mma` result. All of a
// column's weights in a group include its minimum, which so adds the minimum times that sum.
template <class T>
__device__ void sum_channels(float (&sums)[4], uint32_t tokens0, uint32_t tokens1) {
  const uint32_t ones = round_pair<T>({1, 1});
  mma<T>(sums, {ones, ones, ones, ones}, tokens0, tokens1);
}

}  // namespace opyard::nvidia
