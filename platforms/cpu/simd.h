// Vectors as wide as the level being compiled, so that a kernel is written once for all levels.
#pragma once

#include <cmath>
#include <cstring>
#include <initializer_list>
#include <type_traits>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "core/tensor.h"
#include "ops/common/dtypes.h"
#include "platforms/cpu/registers.h"

namespace opyard::OPYARD_TARGET {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Words = uint32_t __attribute__((vector_size(4 * kLanes)));
using Shorts = uint16_t __attribute__((vector_size(2 * kLanes)));
using Bytes = uint8_t __attribute__((vector_size(kLanes)));

enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

// Calls `body` with a value of the C++ type for the dtype, and throws for any other dtype.
template <class Body>
void with_half_type(DType dtype, Body body) {
  if (dtype == DType::float16) return body(Float16{});
  if (dtype == DType::bfloat16) return body(BFloat16{});
  refuse_dtype(dtype, "float16 or bfloat16");
}
template <class Body>
void with_float_type(DType dtype, Body body) {
  require_float_type(dtype);
  if (dtype == DType::float32) return body(float{});
  with_half_type(dtype, body);
}

template <class Vector>
Vector read(const void* from) {
  Vector vector;
  memcpy(&vector, from, sizeof vector);
  return vector;
}

inline Floats splat(float value) { return value - Floats{}; }

inline Floats multiply_add(Floats a, Floats b, Floats c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#elif defined(__FP_FAST_FMAF)
  for (int lane = 0; lane < kLanes; ++lane) c[lane] = std::fma(a[lane], b[lane], c[lane]);
  return c;
#else
  return a * b + c;
#endif
}

// GCC splits a plain conversion into halves, and one from bytes into scalars.
template <class Narrow>
Words zero_extend(Narrow narrow) {
  constexpr bool kBytes = std::is_same_v<Narrow, Bytes>;
#if defined(__AVX512F__)
  if constexpr (kBytes) return Words(_mm512_maskz_cvtepu8_epi32(-1, __m128i(narrow)));
  if constexpr (!kBytes) return Words(_mm512_maskz_cvtepu16_epi32(-1, __m256i(narrow)));
#elif defined(__AVX2__)
  if constexpr (kBytes) return Words(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(int64_t(narrow))));
  if constexpr (!kBytes) return Words(_mm256_cvtepu16_epi32(__m128i(narrow)));
#else
  return kBytes ? __builtin_convertvector(__builtin_convertvector(narrow, Shorts), Words)
                : __builtin_convertvector(narrow, Words);
#endif
}

inline Floats widen(Shorts bits, BFloat16) { return Floats(zero_extend(bits) << 16); }

inline Shorts narrow(Floats x, BFloat16) {
  const Words bits = Words(x), nearest_even = bits + 0x7FFF + (bits >> 16 & 1);
  return __builtin_convertvector(x == x ? nearest_even >> 16 : Words{} + 0x7FC0, Shorts);
}

#if defined(__AVX512F__)
inline Floats widen(Shorts bits, Float16) { return _mm512_maskz_cvtph_ps(-1, __m256i(bits)); }
inline Shorts narrow(Floats x, Float16) { return Shorts(_mm512_maskz_cvtps_ph(-1, x, 0)); }
#elif defined(__AVX2__)
inline Floats widen(Shorts bits, Float16) { return _mm256_cvtph_ps(__m128i(bits)); }
inline Shorts narrow(Floats x, Float16) { return Shorts(_mm256_cvtps_ph(x, 0)); }
#elif defined(__aarch64__)
inline Floats widen(Shorts bits, Float16) { return vcvt_f32_f16(float16x4_t(bits)); }
inline Shorts narrow(Floats x, Float16) { return Shorts(vcvt_f16_f32(x)); }
#else
inline Floats widen(Shorts bits, Float16) {
  const Words all = zero_extend(bits), magnitude = all & 0x7FFF;
  const Words subnormal = Words(__builtin_convertvector(Ints(magnitude), Floats) * 0x1p-24f);
  const Words normal =
      (magnitude << 13) + (magnitude >= 0x7C00 ? 224u << 23 : Words{} + (112 << 23));
  return Floats((magnitude < 0x400 ? subnormal : normal) | (all & 0x8000) << 16);
}
inline Shorts narrow(Floats x, Float16) {
  const Words magnitude = Words(x) & 0x7FFFFFFF;
  // Beside 0.5, float32's last place is float16's smallest step, so the addition does the rounding.
  const Words subnormal = Words(Floats(magnitude) + 0.5f) - Words(splat(0.5f));
  const Words normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  const Words finite = Floats(magnitude) < 0x1p-14f ? subnormal : normal;
  const Words special = x == x ? Words{} + 0x7C00 : Words{} + 0x7E00;
  const Words sign = Words(x) >> 16 & 0x8000;
  return __builtin_convertvector((Floats(magnitude) < 65536.f ? finite : special) | sign, Shorts);
}
#endif

template <class T>
Floats load_whole(const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return read<Floats>(from);
  } else {
    return widen(read<Shorts>(from), T{});
  }
}

template <class T>
void store_whole(T* to, Floats x) {
  if constexpr (std::is_same_v<T, float>) {
    memcpy(to, &x, sizeof x);
  } else {
    const Shorts bits = narrow(x, T{});
    memcpy(to, &bits, sizeof bits);
  }
}

// The same, past the caches if the CPU can. That saves reading the memory first. `to` must be
// aligned to a vector, and the thread must call finish_streaming before another reads it.
template <class T>
void stream_whole(T* to, Floats x) {
#if defined(__AVX512F__)
  if constexpr (std::is_same_v<T, float>) {
    _mm512_stream_ps(to, x);
  } else {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to), __m256i(narrow(x, T{})));
  }
#elif defined(__AVX2__)
  if constexpr (std::is_same_v<T, float>) {
    _mm256_stream_ps(to, x);
  } else {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to), __m128i(narrow(x, T{})));
  }
#else
  store_whole(to, x);
#endif
}

inline void finish_streaming() {
#ifdef __AVX2__
  _mm_sfence();
#endif
}

// Only the end of a row needs these two, and a copy in every caller would be slow to compile.
template <class T>
__attribute__((noinline)) Floats load_part(const T* from, int64_t count) {
  T padded[kLanes] = {};
  memcpy(padded, from, count * sizeof(T));
  return load_whole(padded);
}

template <class T>
__attribute__((noinline)) void store_part(T* to, Floats x, int64_t count) {
  T padded[kLanes];
  store_whole(padded, x);
  memcpy(to, padded, count * sizeof(T));
}

// Both move min(count, kLanes) elements. Lanes past them load as 0.
template <class T>
Floats load(const T* from, int64_t count = kLanes) {
  return __builtin_expect(count < kLanes, 0) ? load_part(from, count) : load_whole(from);
}

template <class T>
void store(T* to, Floats x, int64_t count = kLanes) {
  __builtin_expect(count < kLanes, 0) ? store_part(to, x, count) : store_whole(to, x);
}

// Calls `visit(at, count)` for each vector of a row. In the main loop `count` is a constant, so the
// loop calls no function, around which its vectors would have to leave their registers.
template <class Visit>
__attribute__((flatten)) void for_each_vector(int64_t first, int64_t end, Visit visit) {
  int64_t at = first;
  for (; at + kLanes <= end; at += kLanes) visit(at, kLanes);
  if (at < end) visit(at, end - at);
}

template <class T>
float to_float(T value) {
  const T padded[kLanes] = {value};
  return load_whole(padded)[0];
}

// Lanes that are kDistance apart trade places. GCC makes a shuffle of this, but not of a loop.
template <int kDistance, size_t... kLane>
Floats swap_lanes(Floats x, std::index_sequence<kLane...>) {
  return Floats{x[kLane ^ kDistance]...};
}

template <int kDistance = kLanes / 2, class Combine>
float reduce_lanes(Floats x, Combine combine) {
  x = combine(x, swap_lanes<kDistance>(x, std::make_index_sequence<kLanes>()));
  if constexpr (kDistance > 1) return reduce_lanes<kDistance / 2>(x, combine);
  return x[0];
}

inline float sum_lanes(Floats x) {
  return reduce_lanes(x, [](Floats a, Floats b) { return a + b; });
}

// For x <= 0 or NaN, within 2 units in the last place. Results under 2^-126 become 0. Each is a
// long chain of instructions, and a core overlaps several far better if their steps alternate.
template <int kCount>
__attribute__((always_inline)) inline void exp_nonpositive_together(Floats (&x)[kCount]) {
  // x = n ln 2 + r. Adding 1.5 * 2^23 leaves n, rounded, in the low bits.
  Floats shifted[kCount], r[kCount], series[kCount];
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) {
    shifted[i] = multiply_add(x[i], splat(M_LOG2E), splat(0x1.8p23f));
    const Floats n = shifted[i] - 0x1.8p23f;
    r[i] = multiply_add(n, splat(2.12194440e-4f), multiply_add(n, splat(-0.693359375f), x[i]));
    series[i] = splat(1.f / 5040);
  }
  for (const float term : {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2, 1.f, 1.f}) {
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) {
      series[i] = multiply_add(series[i], r[i], splat(term));
      if (kCount > 1) series[i] = in_register(series[i]);  // which keeps this order
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) {
    x[i] = x[i] < -87.3f ? Floats{} : series[i] * Floats((Words(shifted[i]) + 127) << 23);
  }
}

inline Floats exp_nonpositive(Floats x) {
  Floats one[] = {x};
  exp_nonpositive_together(one);
  return one[0];
}

inline Floats sigmoid(Floats x) {
  const Floats small = exp_nonpositive(x < 0 ? x : -x);
  return (x < 0 ? small : splat(1)) / (1 + small);
}

inline Floats swiglu(Floats gate, Floats up) { return gate * sigmoid(gate) * up; }

}  // namespace opyard::OPYARD_TARGET
