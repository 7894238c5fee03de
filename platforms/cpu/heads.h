// Where a token's heads lie, in a batch and in a paged cache.
#pragma once

#include "core/tensor.h"

namespace opyard::OPYARD_TARGET {

// `tensor` is [tokens, heads, width].
template <class T>
T* head_of(const Tensor& tensor, int64_t token, int64_t head) {
  return tensor.as<T>() + token * tensor.strides[0] + head * tensor.strides[1];
}

// `cache` is [pages, page size, ...].
inline bool has_slot(const Tensor& cache, int64_t slot) {
  return 0 <= slot && slot < cache.shape[0] * cache.shape[1];
}

template <class T>
T* slot_of(const Tensor& cache, int64_t slot) {
  const int64_t page_size = cache.shape[1];
  return cache.as<T>() + slot / page_size * cache.strides[0] + slot % page_size * cache.strides[1];
}

}  // namespace opyard::OPYARD_TARGET
