#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

// The scales are halved, since the values are doubled.
template <>
class VectorDecoder<Nvfp4> : public TwiceE2m1Decoder<Nvfp4> {
 public:
  using TwiceE2m1Decoder::TwiceE2m1Decoder;

  template <class T>
  static Floats scale(Headers<Nvfp4> headers, int column) {
    const Floats subscales = e4m3_at_top(load_bytes(headers.subgroup->subscale + column) << 24);
    return subscales * read<Floats>(headers.group->scale + column) * 0.5f;
  }
};

}  // namespace opyard::OPYARD_TARGET
