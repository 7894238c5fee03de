// Dot products of bytes, with the best instructions of the level being compiled.
//
// A quad is four channels, one in each byte of a word. A lane adds up the products of its own quad
// of weights with a quad of activations that all lanes share. Each class has:
//
//   kIsSigned               whether it takes weights as signed bytes
//   kIsNarrow               whether a sum is a pair of 16-bit integers until it is finished
//   kRun                    how many quads one sum can take
//   add(sum, weights, x)    one quad
//   finish(sum)             a sum as 32-bit integers
#pragma once

#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {

constexpr int kQuadChannels = 4, kBlockQuads = 8;

#if defined(__AVX2__) || defined(__ARM_FEATURE_DOTPROD)
constexpr bool kHasByteDots = true;
#else
constexpr bool kHasByteDots = false;
#endif

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)

struct VnniDot {
  static constexpr bool kIsSigned = false, kIsNarrow = false;
  static constexpr int kRun = kBlockQuads;

  static Ints add(Ints sum, Words weights, Words x) {
#ifdef __AVX512VNNI__
    return Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(weights), __m512i(x)));
#else
    return Ints(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(weights), __m256i(x)));
#endif
  }
  static Ints finish(Ints sum) { return sum; }
};

template <int kLargestByte>
using ByteDot = VnniDot;

#elif defined(__AVX2__)

using Pairs16 = int16_t __attribute__((vector_size(4 * kLanes)));

// The sums of neighbouring products, in 16 bits. It saturates, so callers must keep them in range.
inline Pairs16 multiply_pairs(Words unsigned_bytes, Words signed_bytes) {
#ifdef __AVX512BW__
  return Pairs16(_mm512_maddubs_epi16(__m512i(unsigned_bytes), __m512i(signed_bytes)));
#else
  return Pairs16(_mm256_maddubs_epi16(__m256i(unsigned_bytes), __m256i(signed_bytes)));
#endif
}

inline Ints add_pairs(Pairs16 pairs) {
#ifdef __AVX512BW__
  return Ints(_mm512_madd_epi16(__m512i(pairs), _mm512_set1_epi16(1)));
#else
  return Ints(_mm256_madd_epi16(__m256i(pairs), _mm256_set1_epi16(1)));
#endif
}

// Small weights can be summed in 16 bits for several quads.
template <int kLargestByte>
struct NarrowDot {
  static constexpr bool kIsSigned = false, kIsNarrow = true;
  static constexpr int kRun = INT16_MAX / (2 * kLargestByte * INT8_MAX);

  static Ints add(Ints sum, Words weights, Words x) {
    return Ints(Pairs16(sum) + multiply_pairs(weights, x));
  }
  static Ints finish(Ints sum) { return add_pairs(Pairs16(sum)); }
};

// With unsigned 8-bit weights, the sum of two products could saturate. So the weights are signed:
// their magnitudes multiply x, which takes their signs.
struct WideDot {
  static constexpr bool kIsSigned = true, kIsNarrow = false;
  static constexpr int kRun = kBlockQuads;

  static Ints add(Ints sum, Words weights, Words x) {
#ifdef __AVX512BW__
    const __mmask64 is_negative = _mm512_movepi8_mask(__m512i(weights));
    const Words magnitudes = Words(_mm512_abs_epi8(__m512i(weights)));
    const Words with_signs =
        Words(_mm512_mask_sub_epi8(__m512i(x), is_negative, __m512i{}, __m512i(x)));
#else
    const Words magnitudes = Words(_mm256_abs_epi8(__m256i(weights)));
    const Words with_signs = Words(_mm256_sign_epi8(__m256i(x), __m256i(weights)));
#endif
    return sum + add_pairs(multiply_pairs(magnitudes, with_signs));
  }
  static Ints finish(Ints sum) { return sum; }
};

template <int kLargestByte>
using ByteDot = std::conditional_t<(kLargestByte > INT8_MAX), WideDot, NarrowDot<kLargestByte> >;

#elif defined(__ARM_FEATURE_DOTPROD)

template <bool kSigned>
struct ArmDot {
  static constexpr bool kIsSigned = kSigned, kIsNarrow = false;
  static constexpr int kRun = kBlockQuads;

  static Ints add(Ints sum, Words weights, Words x) {
#ifdef __ARM_FEATURE_MATMUL_INT8
    return Ints(vusdotq_s32(int32x4_t(sum), uint8x16_t(weights), int8x16_t(x)));
#else
    return Ints(vdotq_s32(int32x4_t(sum), int8x16_t(weights), int8x16_t(x)));
#endif
  }
  static Ints finish(Ints sum) { return sum; }
};

// Only i8mm multiplies unsigned bytes by signed ones. Small bytes mean the same either way.
#ifdef __ARM_FEATURE_MATMUL_INT8
template <int kLargestByte>
using ByteDot = ArmDot<false>;
#else
template <int kLargestByte>
using ByteDot = ArmDot<(kLargestByte > INT8_MAX)>;
#endif

#else

// A product of two bytes fits in 16 bits, where every processor has a multiplication.
struct PortableDot {
  static constexpr bool kIsSigned = false, kIsNarrow = false;
  static constexpr int kRun = kBlockQuads;

  static Ints add(Ints sum, Words weights, Words x) {
    using Signed = int16_t __attribute__((vector_size(4 * kLanes)));
    using Unsigned = uint16_t __attribute__((vector_size(4 * kLanes)));
    const Signed even = Signed(Unsigned(weights) & 0xFF) * (Signed(Unsigned(x) << 8) >> 8);
    const Signed odd = Signed(Unsigned(weights) >> 8) * (Signed(x) >> 8);
    const auto add_halves = [](Signed pairs) {
      return (Ints(Words(pairs) << 16) >> 16) + (Ints(pairs) >> 16);
    };
    return sum + add_halves(even) + add_halves(odd);
  }
  static Ints finish(Ints sum) { return sum; }
};

template <int kLargestByte>
using ByteDot = PortableDot;

#endif

}  // namespace opyard::OPYARD_TARGET
