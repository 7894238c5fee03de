// Takes the place of int8.cpp in a build that has no operator with int8 activations.

#include "platforms/cpu/gemm/multiplier.h"

namespace opyard::OPYARD_TARGET {

PanelMultiplier find_int8_multiplier(Format, DType) { return nullptr; }

}  // namespace opyard::OPYARD_TARGET
