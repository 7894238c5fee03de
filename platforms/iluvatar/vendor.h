// CoreX's spelling of what platforms/simt needs.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#define OPYARD_RUNTIME(name) cuda##name

namespace opyard::iluvatar {

constexpr int kWarpSize = 64;

// Iluvatar's own vLLM sums all 64 lanes with this form. The one with a mask may reach only 32.
__device__ inline int shuffle_word(int value, int lanes) { return __shfl_xor(value, lanes); }

}  // namespace opyard::iluvatar

#include "platforms/simt/generic/support.h"
