#pragma once

#include "platforms/cpu/gemm/decoder.h"

namespace opyard::OPYARD_TARGET {

// The values are doubled, and the scales halved.
template <>
class VectorDecoder<Nvfp4> : public PlainDecoder<Nvfp4> {
 public:
  using PlainDecoder::PlainDecoder;

  Floats value(Codes codes) const { return twice_e2m1(codes); }

  template <class T>
  static Floats scale(Headers<Nvfp4> headers, int column) {
    const Floats subscales = e4m3_at_top(load_bytes(headers.subgroup->subscale + column) << 24);
    return subscales * read<Floats>(headers.group->scale + column) * 0.5f;
  }
};

}  // namespace opyard::OPYARD_TARGET
