// What a file in formats/ gives NVIDIA's main loops, and what such files have in common.
#pragma once

#include "platforms/nvidia/pairs.h"
#include "platforms/simt/gemm/decoder.h"
#include "platforms/simt/gemm/packing.h"

namespace opyard::nvidia {

// Decodes one column, two codes at a time, for activations of type T. It adds two functions to the
// format's ScalarDecoder, whose scale and minimum the tiled and streamed kernels apply to their
// sums:
//
//   static values(header, codes)    the numbers that the codes in the low bits of each half stand
//                                   for. They must be exact in T. Other bits of `codes` may be set.
//   static weights(header, values)  the two whole weights, rounded to T, for the wgmma kernel
template <class Format, class T>
struct PairDecoder;

// A format of E2M1 codes may also give Hopper's kernels a shorter way to bfloat16. Where its
// headers allow, a weight is `e2m1_bits` times a *factor*, which is exact, times a *unit* that is
// the same all along the column and so can wait for the sums. It then defines:
//
//   kGroupSize                  a group size below a slab's that is worth a variant of its own
//   static bytes(headers)       the array with each column's byte for this step
//   static factors(bytes)       the factors for two such bytes, which come as signed halves
//   static allows(word, first)  whether a word of a header is fit, given the first header's word
//   static unit(header)
template <class Format>
struct Factoring {
  static constexpr int kGroupSize = 0;
};

constexpr uint32_t kBothHalves = 0x10001;

// 2^exponent in bfloat16, twice.
__device__ inline Pair<BFloat16> bfloat16_powers(int exponent) {
  return as_pair<BFloat16>(((127 + exponent) << 7) * kBothHalves);
}

// The values times 2^-126, for the E2M1 codes in nibble `field` of each half. One product copies a
// code to two places, of which the mask keeps the size at one and the sign at the other.
__device__ inline Pair<BFloat16> e2m1_bits(uint32_t codes, int field) {
  constexpr uint32_t kToSizeAndSign = 1 << 6 | 1 << 12, kSizeAndSign = 0x81C0 * kBothHalves;
  const int place = field % 2 * 4;
  const uint32_t alone = (codes >> (field / 2 * 8)) & (0xF * kBothHalves << place);
  return as_pair<BFloat16>((alone * (kToSizeAndSign >> place)) & kSizeAndSign);
}

// The values of this lane's pair number `pair` of a step, given the codes that a piece has for it.
template <class Format, class T>
__device__ Pair<T> pair_values(const ColumnHeader& header, uint32_t codes, int pair) {
  if constexpr (Format::kHighBits > 0) {
    constexpr uint32_t kLowMask = 0xF * kBothHalves;
    const uint32_t high = header.high_bits >> ((4 * pair + threadIdx.x % 4) * Format::kHighBits);
    codes = (codes & kLowMask) | ((high << 4) & ~kLowMask);
  }
  return PairDecoder<Format, T>::values(header, codes);
}

// Gives q - z with no conversion: OR the code into the mantissa of a power of two whose last bit is
// worth 1, do the same to the zero point, and subtract.
template <class T, int kBits>
__device__ Pair<T> codes_minus_zero(uint32_t codes, uint32_t zero) {
  constexpr bool kFloat16 = std::is_same_v<T, Float16>;
  static_assert(kBits <= (kFloat16 ? 10 : 7), "a code must fit in the mantissa");
  constexpr uint32_t kMask = ((1 << kBits) - 1) * kBothHalves;
  constexpr uint32_t kPower = (kFloat16 ? 0x6400 : 0x4300) * kBothHalves;  // 1024 or 128
  return __hsub2(as_pair<T>(mask_and_set(codes, kMask, kPower)),
                 as_pair<T>(zero * kBothHalves + kPower));
}

// The same for codes of 8 bits.
template <class T>
__device__ Pair<T> bytes_minus_zero(uint32_t codes, uint32_t zero) {
  if constexpr (std::is_same_v<T, Float16>) {
    return codes_minus_zero<T, 8>(codes, zero);
  } else {
    // bfloat16's mantissa is one bit too short, so the same subtraction runs in float32. The high
    // half of each result is the same number in bfloat16.
    constexpr uint32_t kTwoTo23 = 0x4B000000;
    const auto code_minus_zero = [&](int byte) {
      const uint32_t code = __byte_perm(codes, kTwoTo23, 0x7440 + byte);
      return __float_as_uint(__uint_as_float(code) - __uint_as_float(kTwoTo23 | zero));
    };
    return as_pair<T>(__byte_perm(code_minus_zero(0), code_minus_zero(2), 0x7632));
  }
}

template <class T>
__device__ Pair<T> signed_bytes(uint32_t codes) {
  return bytes_minus_zero<T>(codes ^ (0x80 * kBothHalves), 0x80);
}

// Floats with a sign, and with no infinity or NaN. Their bits move to the same places in T, so that
// subnormals stay subnormal. A product then makes up for the difference of the exponents' biases.
template <class T, int kExponentBits, int kMantissaBits>
__device__ Pair<T> small_floats(uint32_t codes) {
  constexpr int kWideMantissa = std::is_same_v<T, Float16> ? 10 : 7;
  constexpr int kWideBias = std::is_same_v<T, Float16> ? 15 : 127;
  constexpr int kSignBit = kExponentBits + kMantissaBits, kBias = (1 << (kExponentBits - 1)) - 1;
  constexpr int kShift = kWideMantissa - kMantissaBits;
  constexpr uint32_t kSizes = (((1 << kSignBit) - 1) << kShift) * kBothHalves;
  constexpr uint32_t kSigns = 0x8000 * kBothHalves;
  constexpr uint32_t kFactors = ((2 * kWideBias - kBias) << kWideMantissa) * kBothHalves;
  const uint32_t bits = ((codes << kShift) & kSizes) | ((codes << (15 - kSignBit)) & kSigns);
  return __hmul2(as_pair<T>(bits), as_pair<T>(kFactors));
}

// values * scale + minimum in float32, rounded once.
template <class T>
__device__ Pair<T> scaled(Pair<T> values, float scale, float minimum) {
  const float low = fmaf(__low2float(values), scale, minimum);
  return as_pair<T>(round_pair<T>({low, fmaf(__high2float(values), scale, minimum)}));
}

// A rounded scale would give all of a group the same error. So it is cut into two bfloat16 numbers,
// which is quicker than float32. float16 has too little range for that.
template <class T>
__device__ Pair<T> scaled(Pair<T> values, float scale) {
  if constexpr (std::is_same_v<T, Float16>) {
    return scaled<T>(values, scale, 0);
  } else {
    const uint32_t bits = __float_as_uint(scale);
    const float rest = scale - __uint_as_float(bits & 0xFFFF0000);
    const Pair<T> first = twice<T>(bits >> 16), second = twice<T>(__float_as_uint(rest) >> 16);
    return __hfma2(values, first, __hmul2(values, second));
  }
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
