// Tiles of a row as floats in NRAM, a core's own memory and the only one that it computes in.
#pragma once

#include <cmath>

#include "ops/common/dtypes.h"
#include "vendor.h"

namespace opyard::cambricon {

constexpr int kTile = 8192;
constexpr float kLog2E = 1.44269504f;

// 144 KiB in all, and each kernel file has its own. 16-bit floats pass through `staging` when they
// are loaded or stored.
static __nram__ float tiles[4][kTile] __attribute__((aligned(128)));
static __nram__ uint16_t staging[kTile] __attribute__((aligned(128)));

// Vector instructions take multiples of this many elements.
constexpr int kVectorSize = 64;

__mlu_func__ int padded(int count) { return (count + kVectorSize - 1) / kVectorSize * kVectorSize; }

__mlu_func__ int tile_size(int64_t left) { return left < kTile ? left : kTile; }

// Copies `runs` runs of `size` bytes, which lie the given numbers of bytes apart.
__mlu_func__ void copy_runs(void* to, int64_t to_stride, void* from, int64_t from_stride, int size,
                            int runs, mluMemcpyDirection_t direction) {
  if (runs == 1 || (to_stride == size && from_stride == size)) {
    __memcpy(to, from, size * runs, direction);
  } else if (greater(to_stride, from_stride) <= INT32_MAX) {
    __memcpy(to, from, size, direction, to_stride, from_stride, runs - 1);
  } else {
    for (int i = 0; i < runs; ++i) {
      __memcpy((char*)to + i * to_stride, (char*)from + i * from_stride, size, direction);
    }
  }
}

// Part of an array of floats: `rows` rows of `count` elements, which start `stride` elements apart.
// The host must have called require_float_type.
struct Block {
  void* array;
  DType dtype;
  int64_t first, stride;
  int rows, count;
};

// In the tile, the rows start `width` apart. What lies between them, and the padding, becomes 0.
__mlu_func__ void load(float* tile, int width, const Block& from) {
  const int size = padded(from.rows * width), item_size = from.dtype == DType::float32 ? 4 : 2;
  void* const raw = from.dtype == DType::float32 ? (void*)tile : staging;
  __bang_write_value((float*)raw, size * item_size / 4, 0.f);
  copy_runs(raw, width * item_size, (char*)from.array + from.first * item_size,
            from.stride * item_size, from.count * item_size, from.rows, GDRAM2NRAM);
  if (from.dtype == DType::float16) __bang_half2float(tile, (half*)staging, size);
  if (from.dtype == DType::bfloat16) __bang_bfloat162float(tile, (bfloat16_t*)staging, size);
}

__mlu_func__ void store(const Block& to, float* tile, int width) {
  const int size = padded(to.rows * width), item_size = to.dtype == DType::float32 ? 4 : 2;
  if (to.dtype == DType::float16) __bang_float2half_rn((half*)staging, tile, size);
  if (to.dtype == DType::bfloat16) __bang_float2bfloat16_rn((bfloat16_t*)staging, tile, size);
  void* const raw = to.dtype == DType::float32 ? (void*)tile : staging;
  copy_runs((char*)to.array + to.first * item_size, to.stride * item_size, raw, width * item_size,
            to.count * item_size, to.rows, NRAM2GDRAM);
}

// The same for `count` neighbouring elements, from `first` on.
__mlu_func__ void load(float* tile, const void* array, DType dtype, int64_t first, int count) {
  load(tile, count, {(void*)array, dtype, first, count, 1, count});
}
__mlu_func__ void store(void* array, DType dtype, int64_t first, float* tile, int count) {
  store({array, dtype, first, count, 1, count}, tile, count);
}

// The same, from `column` on in a tensor's row.
__mlu_func__ void load(float* tile, const Tensor& tensor, int64_t row, int64_t column, int count) {
  load(tile, tensor.data, tensor.dtype, tensor.row_offset(row) + column, count);
}
__mlu_func__ void store(const Tensor& tensor, int64_t row, int64_t column, float* tile, int count) {
  store(tensor.data, tensor.dtype, tensor.row_offset(row) + column, tile, count);
}

// Sets the padding after `count` elements.
__mlu_func__ void fill_padding(float* tile, int count, float value) {
  for (int i = count; i < padded(count); ++i) tile[i] = value;
}

// e to the power of `factor` times each element.
__mlu_func__ void exponentiate(float* to, float* from, float factor, int count) {
  __bang_mul_scalar(to, from, factor * kLog2E, padded(count));
  __bang_pow2(to, to, padded(count));
}

// These keep a NaN, and overwrite `spare`.
__mlu_func__ void clamp_min(float least, float* tile, float* spare, int count) {
  __bang_write_value(spare, padded(count), least);
  __bang_nan_maximum(tile, tile, spare, padded(count));
}
__mlu_func__ void clamp_max(float most, float* tile, float* spare, int count) {
  __bang_write_value(spare, padded(count), most);
  __bang_nan_minimum(tile, tile, spare, padded(count));
}

}  // namespace opyard::cambricon
