#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

// The scales are halved, since the values are doubled.
template <>
class VectorDecoder<Mxfp4> : public TwiceE2m1Decoder<Mxfp4> {
 public:
  using TwiceE2m1Decoder::TwiceE2m1Decoder;

  template <class T>
  static Floats scale(Headers<Mxfp4> headers, int column) {
    constexpr uint32_t kLeastPower = 1 << 22;  // 2^-127, which is subnormal
    const Words powers = load_bytes(headers.group->scale + column) << 23;
    return Floats(powers == 0 ? Words{} + kLeastPower : powers) * 0.5f;
  }
};

}  // namespace opyard::OPYARD_TARGET
