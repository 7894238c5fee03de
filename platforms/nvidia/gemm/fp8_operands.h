// The operands of the FP8 matrix instructions: weights as they were packed, and tokens that are
// rounded as ops/common/activations.py says.
#pragma once

#include "platforms/nvidia/gemm/slab.h"
#include "platforms/nvidia/ptx_hopper.h"

namespace opyard::nvidia {

constexpr int kFp8Step = 32;  // channels in one instruction
constexpr int kFp8Steps = kSlab / kFp8Step;

// Rounds one slab of a token, which kLanes neighbouring lanes hold between them.
template <class T, int kLanes>
class Fp8Rounding {
 public:
  // Every lane must call it, with its own pairs. A NaN does not count, but it stays a NaN.
  template <int kCount>
  __device__ explicit Fp8Rounding(const uint32_t (&pairs)[kCount]) {
    Pair<T> peaks = as_pair<T>(0);
    for (const uint32_t pair : pairs) peaks = __hmax2(peaks, __habs2(as_pair<T>(pair)));
    float peak = fmaxf(fmaxf(__low2float(peaks), __high2float(peaks)), kLeastPeak);
    for (int lanes = 1; lanes < kLanes; lanes *= 2) peak = fmaxf(peak, shuffle_xor(peak, lanes));
    factor_ = __frcp_rn(peak) * kLargest;
    scale_ = peak * (1 / kLargest);
  }

  __device__ float scale() const { return scale_; }

  // Word t of a piece, from its pairs t and t + 4. The codes lie as the weights' do.
  __device__ uint32_t codes(uint32_t first_pair, uint32_t second_pair) const {
    const Pair<T> a = as_pair<T>(first_pair), b = as_pair<T>(second_pair);
    return round_to_e4m3(__low2float(a) * factor_, __low2float(b) * factor_,
                         __high2float(a) * factor_, __high2float(b) * factor_);
  }

 private:
  static constexpr float kLargest = 448, kLeastPeak = 0x1p-100f;

  float factor_, scale_;
};

// One tile's weights for a slab, which is one record. `column(quad, half)` is the panel's column
// that a quad has in each half of the panel.
template <class Format>
struct Fp8Tile {
  uint32_t operands[kFp8Steps][4];
  float scales[2];

  template <class Column>
  __device__ __forceinline__ Fp8Tile(char* slab, Column column) {
    auto& record = *reinterpret_cast<DeviceRecord<Format>*>(slab);
#pragma unroll
    for (int step = 0; step < kFp8Steps; ++step) {
      const auto* pieces = record.step_pieces(step) + lane() / 16 * kPanelWidth;
      load_matrices(operands[step], pieces + column(lane() % 8, lane() / 8 % 2));
    }
    for (int half = 0; half < 2; ++half) {
      scales[half] = __uint_as_float(record.header.scale[column(lane() / 4, half)]);
    }
  }
};

}  // namespace opyard::nvidia
