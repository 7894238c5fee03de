// Takes the place of int8.cpp in a build that has no operator with int8 activations.

#include "platforms/cpu/gemm/multiplier.h"

namespace opyard::OPYARD_TARGET {

Int8Multipliers find_int8_multipliers(Format, DType) { return {}; }

}  // namespace opyard::OPYARD_TARGET
