// MUSA's spelling of what platforms/simt needs.
#pragma once

#include <musa_fp16.h>
#include <musa_runtime.h>

#define OPYARD_RUNTIME(name) musa##name

namespace opyard::moore {

// The host sizes its launches by this too, so it cannot come from __MUSA_ARCH__.
constexpr int kWarpSize = OPYARD_MOORE_ARCH > 22 ? 32 : 128;

__device__ inline int shuffle_word(int value, int lanes) {
#if defined(__MUSA_ARCH__) && __MUSA_ARCH__ <= 220
  return __musa_shfl_xor_sync_i32(value, lanes, kWarpSize - 1);
#else
  return __shfl_xor_sync(~0u, value, lanes, kWarpSize);
#endif
}

}  // namespace opyard::moore

#include "platforms/simt/generic/support.h"

#ifdef OPYARD_MATRIX_INSTRUCTIONS
#include <mma.h>
#include <musa_bf16.h>

namespace opyard::moore {
namespace wmma = mtmusa::wmma;
}

#include "platforms/simt/generic/wmma_matrix.h"

namespace opyard::moore {

template <class T>
using Matrix = WmmaMatrix<T, __mt_bfloat16>;

}  // namespace opyard::moore
#endif
