// The running softmax of a row, in Hopper's attention kernels.
#pragma once

#include <cmath>

#include "platforms/nvidia/ptx.h"

namespace opyard::nvidia {

constexpr float kLog2E = 1.44269504f, kLn2 = 0.69314718f;

// Like Softmax, but in base 2. Each rounding is explicit, so that all kernels give the same bits.
struct Base2Softmax {
  float peak = -INFINITY, total = 0;

  // What to subtract from the scores. It is 0 if all are -inf, which would otherwise give NaN.
  __device__ float offset() const { return peak == -INFINITY ? 0 : peak; }

  // Raises the running maximum to at least `score`. Returns the factor that rescales earlier sums.
  __device__ float raise_peak(float score) {
    const float old_peak = peak;
    peak = fmaxf(peak, score);
    const float factor = quick_exp2(__fsub_rn(old_peak, offset()));
    total = __fmul_rn(total, factor);
    return factor;
  }

  struct Factors {
    float of_earlier, of_later;

    __device__ float join(float earlier, float later) const {
      return fmaf(later, of_later, __fmul_rn(earlier, of_earlier));
    }
  };

  // Merges in the softmax of later keys. Returns the factors for the earlier and the later sums.
  __device__ Factors absorb(const Base2Softmax& later) {
    const float of_earlier = raise_peak(later.peak);
    const float of_later = quick_exp2(__fsub_rn(later.peak, offset()));
    total = fmaf(later.total, of_later, total);
    return {of_earlier, of_later};
  }

  __device__ float normalizer() const { return total == 0 ? 0 : quick_divide(1, total); }
  __device__ float lse() const { return fmaf(peak, kLn2, logf(total)); }

  // Adds up the shares of the total that a row's four lanes hold.
  __device__ void gather_total() {
    total += shuffle_xor(total, 1);
    total += shuffle_xor(total, 2);
  }
};

// Adding 0 gives every zero the same sign.
__device__ inline float normalized(float sum, float normalizer) { return fmaf(sum, normalizer, 0); }

}  // namespace opyard::nvidia
