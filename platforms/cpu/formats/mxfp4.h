#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

// The values are doubled, and the scales halved.
template <>
class VectorDecoder<Mxfp4> : public PlainDecoder<Mxfp4> {
 public:
  using PlainDecoder::PlainDecoder;

  Floats value(Codes codes) const { return twice_e2m1(codes); }

  template <class T>
  static Floats scale(Headers<Mxfp4> headers, int column) {
    constexpr uint32_t kLeastPower = 1 << 22;  // 2^-127, which is subnormal
    const Words powers = load_bytes(headers.group->scale + column) << 23;
    return Floats(powers == 0 ? Words{} + kLeastPower : powers) * 0.5f;
  }
};

}  // namespace opyard::OPYARD_TARGET
