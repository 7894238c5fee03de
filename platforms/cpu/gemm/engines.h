// Ways to multiply quantised weights by 16-bit activations without losing a bit of either.
//
// An engine turns a vector of words, one from each column, into kSteps vectors of weights that are
// not yet scaled. Those are small numbers, and so exact. The scale is applied to the float32 sums.
#pragma once

#include "ops/common/panels.h"
#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

// Takes one channel at each step, in float32.
template <int kBits>
struct FloatEngine {
  static constexpr int kChannels = 1, kSteps = 32 / kBits;
  using Activation = float;

  template <class T>
  static void stage(const T* from, int depth, Activation* to) {
    for (int k = 0; k < depth; k += kLanes) store(to + k, load(from + k));
  }
  template <class Decoder>
  static Words decode(const Decoder& decoder, Words words, int piece, int step) {
    return Words(decoder.value({words, piece, step}));
  }
  static Floats add_product(Floats sum, Words weights, Activation x) {
    return multiply_add(Floats(weights), splat(x), sum);
  }
};

#ifdef __AVX512BF16__
// Takes two channels at each step, through the bfloat16 dot product. They come from the two halves
// of a word, so step s pairs channels s and s + kSteps. `stage` orders the activations to match.
template <int kBits>
struct PairEngine {
  static constexpr int kChannels = 2, kSteps = 16 / kBits;
  using Activation = uint32_t;

  static void stage(const BFloat16* from, int depth, Activation* to) {
    using Halves = uint16_t __attribute__((vector_size(64)));
    constexpr int kWordChannels = 2 * kSteps;
    Halves order{};
    for (int i = 0; i < 32; ++i) {
      const int word = i / kWordChannels, step = i % kWordChannels / 2, half = i % 2;
      order[i] = word * kWordChannels + half * kSteps + step;
    }
    for (int k = 0; k < depth; k += 32) {
      const __m512i x = _mm512_maskz_loadu_epi16(depth == 16 ? 0xFFFF : 0xFFFFFFFF, from + k);
      _mm512_storeu_si512(to + k / 2, _mm512_permutexvar_epi16(__m512i(order), x));
    }
  }

  template <class Decoder>
  static Words decode(const Decoder& decoder, Words words, int piece, int step) {
    if constexpr (Decoder::kDecodesPairs) {
      return decoder.pair(words, step);
    } else {
      // The low half of such a float is 0, and its high half is the same number in bfloat16.
      const Floats low = decoder.value({words, piece, step});
      return (Words(low) >> 16) | Words(decoder.value({words, piece, step + kSteps}));
    }
  }

  static Floats add_product(Floats sum, Words weights, Activation x) {
    return _mm512_dpbf16_ps(sum, __m512bh(weights), __m512bh(Words{} + x));
  }
};

template <int kBits, class T>
using Engine =
    std::conditional_t<std::is_same_v<T, BFloat16>, PairEngine<kBits>, FloatEngine<kBits>>;
#else
template <int kBits, class T>
using Engine = FloatEngine<kBits>;
#endif

}  // namespace opyard::OPYARD_TARGET
