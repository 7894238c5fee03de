// Views of the tensors that hold a row for each head. They are small, because a kernel pays for
// each byte of its arguments at every launch.
#pragma once

#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET {

// [tokens, heads, width]
struct Heads {
  void* data = nullptr;
  int64_t token_stride = 0, head_stride = 0, width = 0;

  Heads() = default;
  explicit Heads(const Tensor& t)
      : data(t.data), token_stride(t.strides[0]), head_stride(t.strides[1]), width(t.shape[2]) {}

  template <class T>
  __device__ T* row(int64_t token, int64_t head) const {
    return static_cast<T*>(data) + token * token_stride + head * head_stride;
  }
};

// A token's place in a paged cache.
struct Slot {
  int64_t page, token;
  bool exists;
};

// [pages, page_size, heads, width]
struct PagedHeads {
  void* data;
  int64_t pages, page_size, width;
  int64_t page_stride, token_stride, head_stride;

  static PagedHeads of_cache(const Tensor& t) {
    return {t.data, t.shape[0], t.shape[1], t.shape[3], t.strides[0], t.strides[1], t.strides[2]};
  }
  // [pages, page_size, width], which has one head.
  static PagedHeads of_latents(const Tensor& t) {
    return {t.data, t.shape[0], t.shape[1], t.shape[2], t.strides[0], t.strides[1], 0};
  }
  // [tokens, heads, width], as one page.
  static PagedHeads of_unpaged(const Tensor& t) {
    return {t.data, 1, t.shape[0], t.shape[2], 0, t.strides[0], t.strides[1]};
  }

  // For an entry of a slot mapping.
  __device__ Slot slot(int64_t number) const {
    if (number < 0 || number >= pages * page_size) return {0, 0, false};
    return {number / page_size, number % page_size, true};
  }

  template <class T>
  __device__ T* row(const Slot& slot, int64_t head) const {
    return static_cast<T*>(data) + slot.page * page_stride + slot.token * token_stride +
           head * head_stride;
  }
};

}  // namespace opyard::OPYARD_TARGET
