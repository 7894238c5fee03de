// Tiles of a row as floats in NRAM, a core's own memory and the only one that it computes in.
#pragma once

#include <cmath>

#include "ops/common/dtypes.h"
#include "vendor.h"

namespace opyard::cambricon {

constexpr int kTile = 8192;
constexpr float kLog2E = 1.44269504f;

// 144 KiB in all. Each kernel file has its own.
static __nram__ float tiles[4][kTile] __attribute__((aligned(128)));
static __nram__ uint16_t narrow[kTile] __attribute__((aligned(128)));

// Vector instructions take multiples of 64 elements.
__mlu_func__ int padded(int count) { return (count + 63) / 64 * 64; }

__mlu_func__ int tile_size(int64_t left) { return left < kTile ? left : kTile; }

// Loads `count` elements from `first` on. The padding becomes 0. For this and `store`, the host
// must have called require_float_type.
__mlu_func__ void load(float* tile, const void* array, DType dtype, int64_t first, int count) {
  if (dtype == DType::float32) {
    __bang_write_value(tile + padded(count) - 64, 64, 0.f);
    __memcpy(tile, (float*)array + first, count * sizeof(float), GDRAM2NRAM);
    return;
  }
  __bang_write_value((float*)(narrow + padded(count) - 64), 32, 0.f);
  __memcpy(narrow, (uint16_t*)array + first, count * sizeof(uint16_t), GDRAM2NRAM);
  if (dtype == DType::float16) {
    __bang_half2float(tile, (half*)narrow, padded(count));
  } else {
    __bang_bfloat162float(tile, (bfloat16_t*)narrow, padded(count));
  }
}

__mlu_func__ void store(void* array, DType dtype, int64_t first, float* tile, int count) {
  if (dtype == DType::float32) {
    __memcpy((float*)array + first, tile, count * sizeof(float), NRAM2GDRAM);
    return;
  }
  if (dtype == DType::float16) {
    __bang_float2half_rn((half*)narrow, tile, padded(count));
  } else {
    __bang_float2bfloat16_rn((bfloat16_t*)narrow, tile, padded(count));
  }
  __memcpy((uint16_t*)array + first, narrow, count * sizeof(uint16_t), NRAM2GDRAM);
}

// The same, from `column` on in a tensor's row.
__mlu_func__ void load(float* tile, const Tensor& tensor, int64_t row, int64_t column, int count) {
  load(tile, tensor.data, tensor.dtype, tensor.row_offset(row) + column, count);
}
__mlu_func__ void store(const Tensor& tensor, int64_t row, int64_t column, float* tile, int count) {
  store(tensor.data, tensor.dtype, tensor.row_offset(row) + column, tile, count);
}

// e to the power of `sign` times each element.
__mlu_func__ void exponentiate(float* to, float* from, float sign, int count) {
  __bang_mul_scalar(to, from, sign * kLog2E, padded(count));
  __bang_pow2(to, to, padded(count));
}

}  // namespace opyard::cambricon
