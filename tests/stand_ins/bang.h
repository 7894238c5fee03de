// BANG C and CNRT for g++. A broken limit fails the launch.
#pragma once

#include <math.h>

#include "launch.h"
#include "numbers.h"

#define __mlu_host__
#define __mlu_device__
#define __mlu_global__
#define __mlu_func__ [[maybe_unused]] static inline
#define __nram__ __attribute__((section("nram")))

extern "C" __attribute__((weak, visibility("hidden"))) char __start_nram[], __stop_nram[];

enum cnrtRet_t { cnrtSuccess, cnrtErrorUnknown = 999991 };
enum cnrtDeviceAttr_t { cnrtAttrClusterCount, cnrtAttrMcorePerCluster };
enum cnrtFunctionType_t { cnrtFuncTypeBlock = 1 };
enum mluMemcpyDirection_t { GDRAM2NRAM, NRAM2GDRAM };
using cnrtQueue_t = struct cnrtQueue*;

struct cnrtDim3_t {
  unsigned x, y, z;
};

cnrtRet_t cnrtGetDeviceCount(unsigned*);
cnrtRet_t cnrtGetDevice(int*);
cnrtRet_t cnrtSetDevice(int);
cnrtRet_t cnrtDeviceGetAttribute(int*, cnrtDeviceAttr_t, int device);
cnrtRet_t cnrtGetLastError();
const char* cnrtGetErrorStr(cnrtRet_t);

extern int taskId, taskDim;

namespace stand_in {
inline namespace bang {

struct Launch : Launcher<Launch> {
  static constexpr bool kTakesPointers = false;  // no public BANG C shows that cncc does

  Launch(cnrtDim3_t tasks, cnrtFunctionType_t, cnrtQueue_t queue) : tasks(tasks), queue(queue) {}
  void run(Body) const;

  cnrtDim3_t tasks;
  cnrtQueue_t queue;
  char *nram = __start_nram, *nram_end = __stop_nram;
};

bool in_nram(const void*, size_t bytes);
bool require(bool holds, const char* limit);

template <class T>
bool is_vector(const T* vector, int count) {
  return require(count > 0 && count % 64 == 0, "a vector's length is no multiple of 64") &&
         require(reinterpret_cast<uintptr_t>(vector) % 128 == 0, "a vector is misaligned") &&
         require(in_nram(vector, count * sizeof(T)), "a vector is outside NRAM");
}

template <class Function, class To, class... From>
void map(int count, Function function, To* to, const From*... from) {
  if (!is_vector(to, count) || !(is_vector(from, count) && ...)) return;
  for (int i = 0; i < count; ++i) to[i] = To(function(float(from[i])...));
}

inline float same(float x) { return x; }

}  // namespace bang
}  // namespace stand_in

using half = _Float16;
using bfloat16_t = stand_in::BFloat16;

inline void __memcpy(void* to, const void* from, int bytes, mluMemcpyDirection_t direction) {
  using namespace stand_in;
  const bool inward = direction == GDRAM2NRAM;
  if (require(bytes > 0, "a copy is empty") &&
      require(in_nram(to, bytes) == inward && in_nram(from, bytes) != inward,
              "a copy goes against its direction")) {
    memcpy(to, from, bytes);
  }
}

// A fill needs 128 bytes at a time.
inline void __bang_write_value(float* to, int count, float value) {
  using namespace stand_in;
  if (!require(count % 32 == 0 && in_nram(to, 4 * count), "a fill is not of whole lines")) return;
  for (int i = 0; i < count; ++i) to[i] = value;
}

inline float __bang_sum(float* vector, int count) {
  double sum = 0;
  for (int i = 0, sound = stand_in::is_vector(vector, count); sound && i < count; ++i)
    sum += vector[i];
  return sum;
}

inline void __bang_add(float* to, float* a, float* b, int n) {
  stand_in::map(n, [](float x, float y) { return x + y; }, to, a, b);
}
inline void __bang_mul(float* to, float* a, float* b, int n) {
  stand_in::map(n, [](float x, float y) { return x * y; }, to, a, b);
}
inline void __bang_add_scalar(float* to, float* a, float b, int n) {
  stand_in::map(n, [&](float x) { return x + b; }, to, a);
}
inline void __bang_mul_scalar(float* to, float* a, float b, int n) {
  stand_in::map(n, [&](float x) { return x * b; }, to, a);
}
inline void __bang_recip(float* to, float* a, int n) {
  stand_in::map(n, [](float x) { return 1 / x; }, to, a);
}
inline void __bang_pow2(float* to, float* a, int n) { stand_in::map(n, exp2f, to, a); }

inline void __bang_half2float(float* to, half* a, int n) {
  stand_in::map(n, stand_in::same, to, a);
}
inline void __bang_float2half_rn(half* to, float* a, int n) {
  stand_in::map(n, stand_in::same, to, a);
}
inline void __bang_bfloat162float(float* to, bfloat16_t* a, int n) {
  stand_in::map(n, stand_in::same, to, a);
}
inline void __bang_float2bfloat16_rn(bfloat16_t* to, float* a, int n) {
  stand_in::map(n, stand_in::same, to, a);
}
