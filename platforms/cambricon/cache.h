#pragma once

#include "vendor.h"

namespace opyard::cambricon {

// The offset of a head in a paged cache, or -1 if its slot is out of range.
__mlu_func__ int64_t offset_in(const Tensor& cache, int64_t slot, int64_t head) {
  const int64_t page_size = cache.shape[1];
  if (slot < 0 || slot >= cache.shape[0] * page_size) return -1;
  return cache.row_offset(slot * cache.shape[2] + head);
}

}  // namespace opyard::cambricon
