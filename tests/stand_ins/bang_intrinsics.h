// BANG C's copies and vector instructions, for bang.cpp alone: their limits, then the arithmetic.
#pragma once

#include <functional>
#include <numeric>

#include "bang.h"

namespace {

using stand_in::in_nram, stand_in::require;

constexpr int kLineBytes = 128, kLine = kLineBytes / sizeof(float);

template <class T>
bool is_vector(const T* vector, int count, int multiple = 64) {
  return require(count > 0 && count % multiple == 0, multiple == 64
                                                         ? "a vector's length is no multiple of 64"
                                                         : "a vector is not of whole lines") &&
         require(reinterpret_cast<uintptr_t>(vector) % kLineBytes == 0, "a vector is misaligned") &&
         require(in_nram(vector, count * sizeof(T)), "a vector is outside NRAM");
}

// A line at a time, which the compiler can make vectors of.
template <class Function, class To, class... From>
void map_lines(int count, Function function, To* to, const From*... from) {
  for (int at = 0; at < count; at += kLine) {
    decltype(function(*from...)) results[kLine];
    for (int i = 0; i < kLine; ++i) results[i] = function(from[at + i]...);
    for (int i = 0; i < kLine; ++i) to[at + i] = To(results[i]);
  }
}

template <class Function, class To, class... From>
void map(int count, Function function, To* to, const From*... from) {
  if (is_vector(to, count) && (is_vector(from, count) && ...))
    map_lines(count, function, to, from...);
}

template <class Function>
void cycle(int count, int period, Function function, float* to, float* from, float* repeated) {
  if (!is_vector(to, count) || !is_vector(from, count) || !is_vector(repeated, period, kLine) ||
      !require(count % period == 0, "a cycle does not end with its vector")) {
    return;
  }
  for (int at = 0; at < count; at += period)
    map_lines(period, function, to + at, from + at, repeated);
}

template <class To, class From>
void convert(To* to, From* from, int count, int binary_point = 0) {
  if (require(binary_point == 0, "a conversion scales")) {
    map(count, [](From x) { return float(x); }, to, from);
  }
}

}  // namespace

void __memcpy(void* to, const void* from, int bytes, mluMemcpyDirection_t direction) {
  const bool to_nram = direction == GDRAM2NRAM || direction == NRAM2NRAM;
  const bool from_nram = direction == NRAM2GDRAM || direction == NRAM2NRAM;
  if (require(bytes > 0, "a copy is empty") &&
      require(in_nram(to, bytes) == to_nram && in_nram(from, bytes) == from_nram,
              "a copy goes against its direction")) {
    memcpy(to, from, bytes);
  }
}

void __memcpy(void* to, const void* from, int bytes, mluMemcpyDirection_t direction, int to_stride,
              int from_stride, int further_runs) {
  if (!require(0 <= further_runs && further_runs < 65536, "a copy has too many runs, or none") ||
      !require(to_stride >= bytes && from_stride >= 0, "a copy's runs overlap or go backwards")) {
    return;
  }
  for (int64_t i = 0; i <= further_runs; ++i) {
    __memcpy(static_cast<char*>(to) + i * to_stride,
             static_cast<const char*>(from) + i * from_stride, bytes, direction);
  }
}

void __bang_write_value(float* to, int count, float value) {
  if (is_vector(to, count, kLine)) map_lines(count, [=] { return value; }, to);
}

void __bang_transpose(float* to, float* from, int height, int width) {
  if (!is_vector(to, height * width) || !is_vector(from, height * width) ||
      !require(height % 16 == 0 && width % 16 == 0, "a matrix's side is no multiple of 64 bytes") ||
      !require(std::abs(to - from) >= height * width, "a matrix is transposed in place")) {
    return;
  }
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x)
      memcpy(to + x * height + y, from + y * width + x, sizeof(float));
  }
}

float __bang_sum(float* vector, int count) {
  double sum = 0;
  for (int i = 0, sound = is_vector(vector, count); sound && i < count; ++i) sum += vector[i];
  return sum;
}

// It may write a whole line. Here a NaN is found only if it comes first.
void __bang_argmax(float* value_and_index, float* vector, int count) {
  if (!is_vector(vector, count) || !is_vector(value_and_index, kLine, kLine)) return;
  const int32_t index = std::max_element(vector, vector + count) - vector;
  const float value = vector[index];
  std::fill_n(value_and_index, kLine, NAN);
  value_and_index[0] = value;
  memcpy(value_and_index + 1, &index, sizeof(index));
}

// Only as mlu-ops uses it to sum each row of a matrix.
void __bang_sumpool(float* to, float* from, int channels, int height, int width, int window_height,
                    int window_width, int stride_x, int stride_y) {
  const bool sums_rows = channels == 1 && window_height == 1 && window_width == width &&
                         stride_x == 1 && stride_y == 1 && width % kLine == 0;
  if (!require(sums_rows, "this pooling is not modelled") || !is_vector(from, height * width) ||
      !is_vector(to, height, kLine)) {
    return;
  }
  for (int y = 0; y < height; ++y) {
    float lanes[kLine] = {};
    for (int at = y * width; at < (y + 1) * width; at += kLine) {
      for (int i = 0; i < kLine; ++i) lanes[i] += from[at + i];
    }
    float quarter[kLine / 4];
    for (int i = 0; i < kLine / 4; ++i) {
      quarter[i] =
          (lanes[i] + lanes[i + kLine / 4]) + (lanes[i + kLine / 2] + lanes[i + 3 * kLine / 4]);
    }
    to[y] = std::accumulate(quarter, quarter + kLine / 4, 0.f);
  }
}

void __bang_add(float* to, float* a, float* b, int n) { map(n, std::plus(), to, a, b); }
void __bang_mul(float* to, float* a, float* b, int n) { map(n, std::multiplies(), to, a, b); }
void __bang_nan_maximum(float* to, float* a, float* b, int n) {
  map(n, [](float x, float y) { return x > y || x != x ? x : y; }, to, a, b);
}
void __bang_nan_minimum(float* to, float* a, float* b, int n) {
  map(n, [](float x, float y) { return x < y || x != x ? x : y; }, to, a, b);
}

void __bang_cycle_add(float* to, float* a, float* b, int n, int period) {
  cycle(n, period, std::plus(), to, a, b);
}
void __bang_cycle_sub(float* to, float* a, float* b, int n, int period) {
  cycle(n, period, std::minus(), to, a, b);
}
void __bang_cycle_mul(float* to, float* a, float* b, int n, int period) {
  cycle(n, period, std::multiplies(), to, a, b);
}

void __bang_add_scalar(float* to, float* a, float b, int n) {
  map(n, [=](float x) { return x + b; }, to, a);
}
void __bang_mul_scalar(float* to, float* a, float b, int n) {
  map(n, [=](float x) { return x * b; }, to, a);
}
void __bang_ge_scalar(float* to, float* a, float b, int n) {
  map(n, [=](float x) { return float(x >= b); }, to, a);
}
void __bang_abs(float* to, float* a, int n) { map(n, fabsf, to, a); }
void __bang_recip(float* to, float* a, int n) {
  map(n, [](float x) { return 1 / x; }, to, a);
}
void __bang_pow2(float* to, float* a, int n) { map(n, exp2f, to, a); }
void __bang_log2(float* to, float* a, int n) { map(n, log2f, to, a); }

void __bang_srl(uint32_t* to, uint32_t* a, int bits, int n) {
  map(n, [=](uint32_t x) { return x >> bits; }, to, a);
}
void __bang_band_scalar(uint32_t* to, uint32_t* a, uint32_t mask, int n) {
  map(n, [=](uint32_t x) { return x & mask; }, to, a);
}

void __bang_half2float(float* to, half* a, int n) { convert(to, a, n); }
void __bang_float2half_rn(half* to, float* a, int n) { convert(to, a, n); }
void __bang_bfloat162float(float* to, bfloat16_t* a, int n) { convert(to, a, n); }
void __bang_float2bfloat16_rn(bfloat16_t* to, float* a, int n) { convert(to, a, n); }
void __bang_int82float(float* to, int8_t* a, int n, int point) { convert(to, a, n, point); }
void __bang_int322float(float* to, int32_t* a, int n, int point) { convert(to, a, n, point); }
