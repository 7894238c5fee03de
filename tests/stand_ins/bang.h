// BANG C and CNRT for g++. A launch fails if its kernel breaks one of the hardware's limits.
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
enum mluMemcpyDirection_t { GDRAM2NRAM, NRAM2GDRAM, NRAM2NRAM, GDRAM2GDRAM };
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

}  // namespace bang
}  // namespace stand_in

using half = _Float16;
using bfloat16_t = stand_in::BFloat16;

void __memcpy(void* to, const void* from, int bytes, mluMemcpyDirection_t);
void __memcpy(void* to, const void* from, int bytes, mluMemcpyDirection_t, int to_stride,
              int from_stride, int further_runs);
void __bang_write_value(float* to, int count, float value);
void __bang_transpose(float* to, float* from, int height, int width);

float __bang_sum(float*, int count);
void __bang_argmax(float* value_and_index, float*, int count);
void __bang_sumpool(float* to, float* from, int channels, int height, int width, int window_height,
                    int window_width, int stride_x, int stride_y);

void __bang_add(float* to, float*, float*, int count);
void __bang_mul(float* to, float*, float*, int count);
void __bang_nan_maximum(float* to, float*, float*, int count);
void __bang_nan_minimum(float* to, float*, float*, int count);
void __bang_cycle_add(float* to, float*, float* repeated, int count, int period);
void __bang_cycle_sub(float* to, float*, float* repeated, int count, int period);
void __bang_cycle_mul(float* to, float*, float* repeated, int count, int period);
void __bang_add_scalar(float* to, float*, float, int count);
void __bang_mul_scalar(float* to, float*, float, int count);
void __bang_ge_scalar(float* to, float*, float, int count);
void __bang_abs(float* to, float*, int count);
void __bang_recip(float* to, float*, int count);
void __bang_pow2(float* to, float*, int count);
void __bang_log2(float* to, float*, int count);
void __bang_srl(uint32_t* to, uint32_t*, int bits, int count);
void __bang_band_scalar(uint32_t* to, uint32_t*, uint32_t, int count);

void __bang_half2float(float* to, half*, int count);
void __bang_float2half_rn(half* to, float*, int count);
void __bang_bfloat162float(float* to, bfloat16_t*, int count);
void __bang_float2bfloat16_rn(bfloat16_t* to, float*, int count);
void __bang_int82float(float* to, int8_t*, int count, int binary_point);
void __bang_int322float(float* to, int32_t*, int count, int binary_point);
