// The CUDA-like dialect for g++: a runtime under PREFIX, and warps of WARP_SIZE lanes.
#pragma once

#include <math.h>

#include "launch.h"

#define __host__
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static  // blocks take turns

#define STAND_IN_JOIN(a, b) a##b
#define STAND_IN_NAME(a, b) STAND_IN_JOIN(a, b)
#define API(name) STAND_IN_NAME(PREFIX, name)
#define STAND_IN_VENDOR API(_simt)

enum API(Error_t) { API(Success), API(ErrorUnknown) = 999 };
using API(Stream_t) = struct API(Stream) *;

extern "C" {
API(Error_t) API(GetDeviceCount)(int*);
API(Error_t) API(GetDevice)(int*);
API(Error_t) API(SetDevice)(int);
API(Error_t) API(GetLastError)();
const char* API(GetErrorString)(API(Error_t));
}

// A namespace for each vendor, so that several stand-ins can share a process.
namespace stand_in {
inline namespace STAND_IN_VENDOR {

struct Index {
  unsigned x;
};
extern Index threadIdx, blockIdx, blockDim, gridDim;

void synchronize_block();
int shuffle(int value, int lanes, int width, bool whole_mask);
void report(const char* fault);

// The row-major matrices of a matrix instruction. One warp runs at a time, so all can use these.
struct Matrices {
  alignas(64) uint16_t left[16 * 16], right[16 * 16];
  float product[16 * 16];
  bool are_bfloat16;
};
extern Matrices matrices;
void multiply_in_warp();  // waits for every lane to have given its numbers

void run_grid(unsigned blocks, unsigned threads, int warp_size, API(Stream_t), Body);

#ifdef WARP_SIZE
struct Launch : Launcher<Launch> {
  Launch(unsigned blocks, unsigned threads, size_t, API(Stream_t) stream)
      : blocks(blocks), threads(threads), stream(stream) {}
  void run(Body body) const { run_grid(blocks, threads, WARP_SIZE, stream, body); }

  unsigned blocks, threads;
  API(Stream_t) stream;
};
#endif

}  // namespace STAND_IN_VENDOR
}  // namespace stand_in

using stand_in::blockDim, stand_in::blockIdx, stand_in::gridDim, stand_in::threadIdx;

inline void __syncthreads() { stand_in::synchronize_block(); }

// Each SDK has the one shuffle that its vendor's own code uses.
#if defined(MASK)
inline int __shfl_xor_sync(MASK mask, int value, int lanes, int width) {
  return stand_in::shuffle(value, lanes, width, mask == MASK(-1));
}
#elif defined(__MUSA_ARCH__)
inline int __musa_shfl_xor_sync_i32(int value, int lanes, int last_lane) {
  return stand_in::shuffle(value, lanes, last_lane + 1, true);
}
#elif defined(WARP_SIZE)
inline int __shfl_xor(int value, int lanes, int width = WARP_SIZE) {
  return stand_in::shuffle(value, lanes, width, true);
}
#endif

struct __half {
  _Float16 value;
};
inline float __half2float(__half x) { return x.value; }
inline __half __float2half_rn(float x) { return {_Float16(x)}; }

inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline int min(int a, int b) { return a < b ? a : b; }
inline int max(int a, int b) { return a > b ? a : b; }
