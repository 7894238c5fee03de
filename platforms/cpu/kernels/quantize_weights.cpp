#include "generated/ops/quantize_weights.h"

#include "platforms/cpu/parallel.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {
namespace {

constexpr int kRun = 32;  // every group is a whole number of these

Floats lower(Floats a, Floats b) { return b < a ? b : a; }
Floats higher(Floats a, Floats b) { return b > a ? b : a; }

// Each lane is one group's. A range includes 0, and a NaN in the group makes both its ends NaN.
struct Ranges {
  Floats low, high;
};

template <class T>
Ranges ranges_of(const T* weights, int groups, int64_t group_size) {
  float lows[kLanes] = {}, highs[kLanes] = {};
  for (int group = 0; group < groups; ++group, weights += group_size) {
    Floats low{}, high{};
    Ints is_nan{};
    for (int64_t i = 0; i < group_size; i += kLanes) {
      const Floats x = load(weights + i);
      low = lower(low, x);
      high = higher(high, x);
      is_nan |= x != x;
    }
    const float zero_or_nan = sum_lanes(is_nan ? splat(NAN) : Floats{});
    lows[group] = reduce_lanes(low, lower) + zero_or_nan;
    highs[group] = reduce_lanes(high, higher) + zero_or_nan;
  }
  return {load(lows), load(highs)};
}

// round(x / scale) + zero, from 0 to the largest code. A NaN gives 0.
template <int kBit>
Floats code_of(Floats x, Floats scale, float zero) {
  // Beside 1.5 * 2^23 a float has no fraction, so the addition rounds to the nearest even integer.
  constexpr float kRounder = 0x1.8p23f;
  const Floats code = (x / scale + kRounder) - kRounder + zero;
  return lower(higher(Floats{}, code), splat((1 << kBit) - 1));
}

// As it will be stored, and never 0.
template <class Scale>
Floats rounded_scale(Floats step) {
  constexpr float kSmallest = std::is_same_v<Scale, Float16> ? 0x1p-24f : 0x1p-133f;
  return widen(narrow(higher(step, splat(kSmallest)), Scale{}), Scale{});
}

// Writes the codes of kRun weights.
#if defined(__AVX2__) && !defined(__AVX512F__)
// As below, in half the instructions: the conversion rounds, and the narrowing clamps.
template <int kBit, class T>
void write_run(const T* weights, Floats scale, float zero, uint8_t* to) {
  const auto levels = [&](int part) {
    return _mm256_cvtps_epi32(load(weights + part * kLanes) / scale);
  };
  const auto codes_of = [&](int part) {
    const __m256i both = _mm256_packs_epi32(levels(part), levels(part + 1));
    return _mm256_adds_epi16(both, _mm256_set1_epi16(zero));
  };
  // Narrowing works within each half of a vector, so runs of four come out shuffled.
  const __m256i shuffled = _mm256_packus_epi16(codes_of(0), codes_of(2));
  const __m256i codes =
      _mm256_permutevar8x32_epi32(shuffled, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  if constexpr (kBit == 8) {
    memcpy(to, &codes, sizeof codes);
  } else {
    const __m256i one_and_sixteen = _mm256_set1_epi16(0x1001);
    const __m256i pairs =
        _mm256_maddubs_epi16(_mm256_min_epu8(codes, _mm256_set1_epi8(15)), one_and_sixteen);
    const __m128i bytes =
        _mm_packus_epi16(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1));
    memcpy(to, &bytes, sizeof bytes);
  }
}
#else
template <int kBit, class T>
void write_run(const T* weights, Floats scale, float zero, uint8_t* to) {
  int32_t codes[kRun];
  for (int i = 0; i < kRun; i += kLanes) {
    const Ints some = __builtin_convertvector(code_of<kBit>(load(weights + i), scale, zero), Ints);
    memcpy(codes + i, &some, sizeof some);
  }
  for (int i = 0; i < kRun * kBit / 8; ++i) {
    to[i] = kBit == 8 ? codes[i] : codes[2 * i] | codes[2 * i + 1] << 4;
  }
}
#endif

template <int kBit, class T, class Scale>
void quantize_row(const QuantizeWeights& op, int64_t expert, int64_t n) {
  constexpr float kTop = (1 << kBit) - 1, kMiddle = 1 << (kBit - 1);
  constexpr int kRowsPerByte = 8 / kBit;  // of zero points
  const int64_t row = expert * op.N + n, size = op.group_size, groups = op.K / size;
  const T* weights = op.weight.row<T>(row);
  uint8_t* codes = op.qweight.row<uint8_t>(row);
  Scale* scales = op.scales.row<Scale>(row);
  uint8_t* zeros = nullptr;
  if (op.qzeros.present) {
    zeros = op.qzeros.row<uint8_t>(expert * op.qzeros.shape[1] + n / kRowsPerByte);
  }
  const int shift = n % kRowsPerByte * kBit;

  for (int64_t first = 0; first < groups; first += kLanes) {
    const int count = lesser(kLanes, groups - first);
    const auto [low, high] = ranges_of(weights + first * size, count, size);
    const Floats symmetric_step = higher(high / (kTop - kMiddle), -low / kMiddle);
    const Floats scale = rounded_scale<Scale>(zeros ? (high - low) / kTop : symmetric_step);
    const Floats zero = zeros ? code_of<kBit>(-low, scale, 0) : splat(kMiddle);
    store(scales + first, scale, count);
    for (int lane = 0; lane < count; ++lane) {
      const int64_t group = first + lane;
      if (zeros && shift == 0) zeros[group] = 0;
      if (zeros) zeros[group] |= int(zero[lane]) << shift;
      for (int64_t at = group * size; at < (group + 1) * size; at += kRun) {
        write_run<kBit>(weights + at, splat(scale[lane]), zero[lane], codes + at / (8 / kBit));
      }
    }
  }
}

void run(const QuantizeWeights& op, const Context& context) {
  with_float_type(op.weight.dtype, [&](auto type) {
    with_half_type(op.scales.dtype, [&](auto scale_type) {
      using T = decltype(type);
      using Scale = decltype(scale_type);
      const auto quantize = op.bit == 4 ? quantize_row<4, T, Scale> : quantize_row<8, T, Scale>;
      // Two rows share their bytes of 4-bit zero points, so one thread takes both.
      const int64_t pairs = ceil_div(op.N, 2);
      parallel_for(threads_for(context, op.weight.count()), op.E * pairs, [&](int64_t task) {
        const int64_t first = task % pairs * 2;
        for (int64_t n = first; n < lesser(first + 2, op.N); ++n) quantize(op, task / pairs, n);
      });
    });
  });
}

}  // namespace

const Kernel quantize_weights = kernel_of<QuantizeWeights, run>();

}  // namespace opyard::OPYARD_TARGET
