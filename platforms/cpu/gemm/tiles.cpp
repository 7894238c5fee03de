#include "platforms/cpu/gemm/tiles.h"

namespace opyard::OPYARD_TARGET {

template <class E>
void Product<E>::sweep_buffer(const Buffer& buffer, int column) {
  const auto* decoded = buffer;
  sweep<kBufferedRows, kBufferedVectors>(
      [=](int word, int step, int vector) { return decoded[word * E::kSteps + step][vector]; },
      column);
}

template struct Product<FloatEngine<4>>;
template struct Product<FloatEngine<8>>;
#ifdef __AVX512BF16__
template struct Product<PairEngine<4>>;
template struct Product<PairEngine<8>>;
#endif

HalfMultipliers find_half_multipliers(Format format, DType half) {
  HalfMultipliers found{};
  with_format(CpuFormats{}, format,
              [&](auto type) { found = multipliers_of<decltype(type)>(half); });
  return found;
}

}  // namespace opyard::OPYARD_TARGET
