// The failing case of every kernel's choice by dtype. An op.yaml may allow more dtypes than a
// kernel knows, and the kernel must then refuse the call before it reads anything as the wrong
// type.
//
// These are for the host. Device code that branches on a dtype relies on its launcher to call them.
#pragma once

#include "core/error.h"
#include "core/tensor.h"

namespace opyard {

[[noreturn]] inline void refuse_dtype(DType dtype, const char* known) {
  const unsigned code = uint32_t(dtype) & 0xFF, bits = (uint32_t(dtype) >> 8) & 0xFF;
  fail(OPYARD_UNSUPPORTED_ERROR, "this kernel reads %s, not DLPack's type %u with %u bits", known,
       code, bits);
}

inline void require_float_type(DType dtype) {
  if (dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16) return;
  refuse_dtype(dtype, "float32, float16 or bfloat16");
}

// The types that Tensor::index reads.
inline void require_index_type(DType dtype) {
  if (dtype == DType::int32 || dtype == DType::uint32 || dtype == DType::int64) return;
  refuse_dtype(dtype, "int32, uint32 or int64");
}

}  // namespace opyard
