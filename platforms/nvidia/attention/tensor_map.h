// Describes a paged cache to Hopper's TMA, as a tensor [pages, heads, tokens, channels].
#pragma once

#include <cuda.h>

#include <array>

#include "platforms/simt/heads.h"

namespace opyard::nvidia {

constexpr int kBoxChannels = 64;  // which fill one of wgmma's swizzled rows

struct TensorMapAxis {
  int64_t size, stride_bytes;
};

// The outer three axes, the innermost first.
inline std::array<TensorMapAxis, 3> outer_axes(const PagedHeads& cache, int64_t heads) {
  // An axis of size 1 may have any stride in a view, but not in a tensor map.
  const auto axis = [](int64_t size, int64_t stride) {
    return TensorMapAxis{size, size == 1 ? 16 : stride * int64_t{sizeof(uint16_t)}};
  };
  return {axis(cache.page_size, cache.token_stride), axis(heads, cache.head_stride),
          axis(cache.pages, cache.page_stride)};
}

inline bool fits_tensor_map(const PagedHeads& cache, int64_t heads) {
  constexpr int64_t kStrideLimit = int64_t{1} << 40;
  for (const auto [size, stride_bytes] : outer_axes(cache, heads)) {
    if (size < 1 || size > INT32_MAX) return false;
    if (stride_bytes <= 0 || stride_bytes >= kStrideLimit) return false;
  }
  return true;
}

// A box, which is what one copy moves, is kBoxChannels channels of `box_keys` neighbouring keys.
inline CUtensorMap tensor_map_of(const PagedHeads& cache, int64_t heads, int box_keys) {
  // Asking the runtime for the driver's function saves linking to the driver.
  static const auto encode = [] {
    constexpr int kSinceCuda = 12000;
    void* function = nullptr;
    require(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, kSinceCuda,
                                             cudaEnableDefault));
    if (!function) require(cudaErrorInsufficientDriver);
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
  }();
  const auto axes = outer_axes(cache, heads);
  cuuint64_t sizes[4] = {cuuint64_t(cache.width)}, strides[3];
  for (int i = 0; i < 3; ++i) {
    sizes[i + 1] = axes[i].size;
    strides[i] = axes[i].stride_bytes;
  }
  const cuuint32_t box[] = {kBoxChannels, cuuint32_t(box_keys), 1, 1}, steps[] = {1, 1, 1, 1};
  CUtensorMap map;
  const CUresult status =
      encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4, cache.data, sizes, strides, box, steps,
             CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS) {
    fail(OPYARD_DEVICE_ERROR, "cuTensorMapEncodeTiled failed with status %d", int{status});
  }
  return map;
}

}  // namespace opyard::nvidia
