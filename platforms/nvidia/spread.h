// Keeps a small grid's blocks apart.
#pragma once

#include "core/tensor.h"
#include "platforms/nvidia/gpu.h"

namespace opyard::nvidia {

// A kernel that starts early takes whatever room there is, so its blocks may crowd on a few
// multiprocessors. With this much shared memory, no multiprocessor has room for more than its
// share.
constexpr int shared_bytes_to_spread(int64_t blocks, const Gpu& gpu) {
  constexpr int kOfMultiprocessor = 228 << 10;
  return kOfMultiprocessor / (ceil_div(blocks, gpu.multiprocessors) + 1);
}

}  // namespace opyard::nvidia
