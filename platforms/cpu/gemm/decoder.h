// What a file in formats/ gives the CPU's main loop, and what such files have in common.
#pragma once

#include "ops/common/panels.h"
#include "platforms/cpu/gemm/packing.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {

// Decodes kLanes neighbouring columns under the same headers. It has:
//
//   VectorDecoder(headers, first column)
//   value(codes)                        the numbers that the codes stand for, before the scale.
//                                       They must be exact in bfloat16.
//   static scale<T>(headers, column)    for activations of type T
//   static minimum<T>(headers, column)  if the format has one
//   kDecodesPairs                       whether it has `pair(words, step)`, a quicker way for the
//                                       bfloat16 engine to get two values: see engines.h
//
// For int8 activations, every format but fp8 also gives its values as `byte - zero`:
//
//   bytes(codes)                        unsigned bytes for `field`, 0 or 1, of each byte of a word
//   kZero                               the byte whose value is 0
//   zero()                              in its place, if the format has zero points
//   kLargestByte                        the smaller it is, the faster AVX2 multiplies
template <class Format>
class VectorDecoder;

// One code of each column: `field` of the words, which are piece number `piece` under the headers.
struct Codes {
  Words words;
  int piece, field;

  // The code, with its highest bit at the top of the word. Lower codes may follow it.
  template <int kBits>
  Words at_top() const {
    return words << (32 - kBits * (field + 1));
  }

  // The code of 4 bits that is `field` of each byte.
  Words nibbles() const { return (words >> (4 * field)) & 0x0F0F0F0F; }
};

// Flipping these adds 128 to signed bytes, or takes it from unsigned ones.
constexpr uint32_t kSignsOfBytes = 0x80808080;

// The base of a decoder that needs only the codes for its values.
template <class Format>
struct PlainDecoder {
  static constexpr bool kDecodesPairs = false;

  PlainDecoder(Headers<Format>, int) {}
};

// The base of a decoder whose codes have 5 or 6 bits.
template <class Format>
class WideDecoder {
 public:
  static constexpr bool kDecodesPairs = false;
  static constexpr int kLargestByte = (16 << Format::kHighBits) - 1;

  WideDecoder(Headers<Format> headers, int column)
      : high_bits_(read<Words>(headers.subgroup->high_bits + column)) {}

  Ints whole_codes(Codes codes) const {
    const Words high = high_bits_ >> CpuPacking<Format>::high_place(8 * codes.piece + codes.field);
    return Ints((high & kHighMask) << 4 | codes.at_top<4>() >> 28);
  }

  Words bytes(Codes codes) const {
    const int place = CpuPacking<Format>::high_place(8 * codes.piece + codes.field);
    const Words high = place < 4 ? high_bits_ << (4 - place) : high_bits_ >> (place - 4);
    return (high & kHighMask * 0x10101010) | codes.nibbles();
  }

 private:
  static constexpr uint32_t kHighMask = (1 << Format::kHighBits) - 1;

  Words high_bits_;
};

inline Floats to_floats(Ints integers) { return __builtin_convertvector(integers, Floats); }

// Gives q - z with no conversion: OR the code into the mantissa of 2^23, do the same to the zero
// point, and subtract. To save a shift, a code stays where it is in its half of the word. For a
// code at bit b, the mantissa is that of 2^(23 - b), in which bit b is worth 1.
template <int kBits>
Floats code_minus_zero(Codes codes, Words zeros) {
  constexpr uint32_t kMask = (1 << kBits) - 1, kExponentBias = 127, kMantissaBits = 23;
  const uint32_t half = kBits * codes.field / 16, bit = kBits * codes.field % 16;
  const uint32_t exponent = (kExponentBias + kMantissaBits - bit) << kMantissaBits;
  const Words kept = (codes.words >> (16 * half)) & (kMask << bit);
  return Floats(kept | exponent) - Floats((zeros << bit) | exponent);
}

// Each byte of `places`, which is below 16, picks a byte from a table that has four in a word.
template <uint32_t kFirst, uint32_t kSecond, uint32_t kThird, uint32_t kFourth>
Words look_up_bytes(Words places) {
  using Table = uint32_t __attribute__((vector_size(16)));
  static constexpr Table kTable = {kFirst, kSecond, kThird, kFourth};
#if defined(__AVX512F__)
  const __m512i table = _mm512_maskz_broadcast_i32x4(-1, __m128i(kTable));
  return Words(_mm512_shuffle_epi8(table, __m512i(places)));
#elif defined(__AVX2__)
  return Words(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(__m128i(kTable)), __m256i(places)));
#elif defined(__aarch64__)
  return Words(vqtbl1q_u8(uint8x16_t(kTable), uint8x16_t(places)));
#else
  using AllBytes = uint8_t __attribute__((vector_size(4 * kLanes)));
  AllBytes bytes = AllBytes(places);
#pragma GCC unroll 1
  for (int at = 0; at < 4 * kLanes; ++at) {
    bytes[at] = reinterpret_cast<const uint8_t*>(&kTable)[bytes[at]];
  }
  return Words(bytes);
#endif
}

// The signed byte that each 4-bit code picks from a table of 16, which has four in a word.
template <uint32_t kFirst, uint32_t kSecond, uint32_t kThird, uint32_t kFourth>
Floats look_up(Codes codes) {
  using Table = uint32_t __attribute__((vector_size(16)));
  [[maybe_unused]] constexpr Table kTable = {kFirst, kSecond, kThird, kFourth};
#if defined(__AVX512F__)
  const Floats table = to_floats(Ints(_mm512_maskz_cvtepi8_epi32(-1, __m128i(kTable))));
  return _mm512_maskz_permutexvar_ps(-1, __m512i(codes.words >> (4 * codes.field)), table);
#elif defined(__AVX2__) || defined(__aarch64__)
  // Only the top byte of each word counts.
  const Words found = look_up_bytes<kFirst, kSecond, kThird, kFourth>(codes.at_top<4>() >> 4);
  return to_floats(Ints(found) >> 24);
#else
  static constexpr Table kInMemory = kTable;
  const Words places = codes.at_top<4>() >> 28;
  Ints found{};
  for (int lane = 0; lane < kLanes; ++lane) {
    found[lane] = reinterpret_cast<const int8_t*>(&kInMemory)[places[lane]];
  }
  return to_floats(found);
#endif
}

// The base of a decoder for E2M1 floats. Its values are twice those, which makes them integers:
// 0, 1, 2, 3, 4, 6, 8, 12, and their negatives.
template <class Format>
struct TwiceE2m1Decoder : PlainDecoder<Format> {
  static constexpr int kLargestByte = 24, kZero = 12;

  using PlainDecoder<Format>::PlainDecoder;

  Floats value(Codes codes) const {
    return look_up<0x03020100, 0x0C080604, 0xFDFEFF00, 0xF4F8FAFC>(codes);
  }
  Words bytes(Codes codes) const {
    return look_up_bytes<0x0F0E0D0C, 0x18141210, 0x090A0B0C, 0x00040608>(codes.nibbles());
  }
};

// The base of a decoder whose codes are signed bytes.
template <class Format>
struct SignedByteDecoder : PlainDecoder<Format> {
  static constexpr int kLargestByte = 255, kZero = 128;

  using PlainDecoder<Format>::PlainDecoder;

  Floats value(Codes codes) const { return to_floats(Ints(codes.at_top<8>()) >> 24); }
  Words bytes(Codes codes) const { return codes.words ^ kSignsOfBytes; }
};

// The base of a decoder whose values are its codes of 4 bits, less kZeroCode.
template <class Format, int kZeroCode>
struct NibbleDecoder : PlainDecoder<Format> {
  static constexpr int kLargestByte = 15, kZero = kZeroCode;

  using PlainDecoder<Format>::PlainDecoder;

  Floats value(Codes codes) const { return code_minus_zero<4>(codes, Words{} + kZero); }
  Words bytes(Codes codes) const { return codes.nibbles(); }
};

// The E4M3 floats in the top byte of each word. It avoids float32's subnormals, which are slow.
inline Floats e4m3_at_top(Words top) {
  constexpr uint32_t kSign = 0x80000000, kBiasDifference = (127 - 7) << 23;
  const Floats if_normal = Floats(((top >> 4) & 0x07F00000) + kBiasDifference);
  // A subnormal has no leading 1, and the exponent of the least normal number, 2^-6.
  const Floats if_subnormal = multiply_add(if_normal, splat(2), splat(-0x1p-6f));
  return Floats(Words(if_subnormal < if_normal ? if_subnormal : if_normal) | (top & kSign));
}

// These load kLanes entries of a header.
template <class T>
Floats load_halves(const uint16_t* entries) {
  return widen(read<Shorts>(entries), T{});
}
inline Words load_bytes(const uint8_t* entries) { return zero_extend(read<Bytes>(entries)); }
inline Floats load_unsigned(const uint8_t* entries) { return to_floats(Ints(load_bytes(entries))); }
inline Floats load_signed(const uint8_t* entries) {
  return to_floats(Ints(load_bytes(entries) << 24) >> 24);
}

}  // namespace opyard::OPYARD_TARGET
