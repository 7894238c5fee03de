// Ways to multiply quantised weights by 16-bit activations without losing a bit of either.
//
// An engine turns a vector of packed words into kSteps vectors of q - z, which are small integers
// and so exact in any format. The scale is applied later, to the float32 sums.
#pragma once

#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {

// A field stays where it lies in its half of the word, under the exponent that makes its last bit
// worth 1. The zero point is dressed alike, once for a whole slab.
template <int kBit>
Floats centred(Words word, Words zero, int field) {
  const uint32_t place = kBit * field % 16, exponent = (127 + 23 - place) << 23;
  const Words q = word >> (kBit * field - place) & ((1 << kBit) - 1) << place;
  return Floats(q | exponent) - Floats(zero << place | exponent);
}

// One channel a step, in float32.
template <class T, int kBit>
struct Engine {
  static constexpr int kChannels = 1, kSteps = 32 / kBit;
  static constexpr bool kDecodesForFree = false;
  using Activation = float;

  static void stage(const T* from, int depth, Activation* to) {
    for (int k = 0; k < depth; k += kLanes) store(to + k, load(from + k));
  }
  static Words spread_zero(Words zero) { return zero; }
  static Words decode(Words word, Words zero, int step) {
    return Words(centred<kBit>(word, zero, step));
  }
  static Floats add_product(Floats sum, Words weights, Activation x) {
    return multiply_add(Floats(weights), splat(x), sum);
  }
};

#ifdef __AVX512BF16__
// Two channels a step, through the bfloat16 dot product. They come from the two halves of a word,
// so step s pairs channels s and s + kSteps, and `stage` orders the activations to match.
template <int kBit>
struct Engine<BFloat16, kBit> {
  static constexpr int kChannels = 2, kSteps = 16 / kBit;
  // So few instructions fit in the ports that a full tile's dot products leave idle.
  static constexpr bool kDecodesForFree = kBit == 4;
  using Activation = uint32_t;
  using Halves = uint16_t __attribute__((vector_size(64)));

  static void stage(const BFloat16* from, int depth, Activation* to) {
    Halves order{};
    for (int i = 0; i < 32; ++i) {
      const int within = i % (2 * kSteps);
      order[i] = i - within + within / 2 + within % 2 * kSteps;
    }
    for (int k = 0; k < depth; k += 32) {
      _mm512_storeu_si512(to + k / 2,
                          _mm512_permutexvar_epi16(__m512i(order), read<__m512i>(from + k)));
    }
  }

  static Words spread_zero(Words zero) { return kBit == 4 ? zero * 0x01010101 : zero; }

  static Words decode(Words word, Words zero, int step) {
    if constexpr (kBit == 8) {
      return Words(centred<8>(word, zero, step)) >> 16 | Words(centred<8>(word, zero, step + 2));
    } else {
      // One byte-wise subtraction serves two steps. Its low 5 bits index a table of -16..15.
      constexpr Halves kTable = {0x0000, 0x3F80, 0x4000, 0x4040, 0x4080, 0x40A0, 0x40C0, 0x40E0,
                                 0x4100, 0x4110, 0x4120, 0x4130, 0x4140, 0x4150, 0x4160, 0x4170,
                                 0xC180, 0xC170, 0xC160, 0xC150, 0xC140, 0xC130, 0xC120, 0xC110,
                                 0xC100, 0xC0E0, 0xC0C0, 0xC0A0, 0xC080, 0xC040, 0xC000, 0xBF80};
      const Words nibbles = word >> step % 2 * 4 & 0x0F0F0F0F;
      const Words index = Words(_mm512_sub_epi8(__m512i(nibbles), __m512i(zero))) >> step / 2 * 8;
      return Words(_mm512_permutexvar_epi16(__m512i(index), __m512i(kTable)));
    }
  }

  static Floats add_product(Floats sum, Words weights, Activation x) {
    return _mm512_dpbf16_ps(sum, __m512bh(weights), __m512bh(Words{} + x));
  }
};
#endif

}  // namespace opyard::OPYARD_TARGET
