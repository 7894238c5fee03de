// What the codes of iq4_xs stand for.
#pragma once

#include "core/tensor.h"

namespace opyard {

// The levels are signed bytes, four to a word, as the byte shuffles of every platform want them.
OPYARD_HOST_DEVICE constexpr uint32_t iq4_levels(int word) {
  constexpr int8_t kLevels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                1,    13,   25,  38,  53,  69,  89,  113};
  uint32_t four = 0;
  for (int i = 0; i < 4; ++i) four |= uint32_t{uint8_t(kLevels[4 * word + i])} << (8 * i);
  return four;
}

}  // namespace opyard
