// erfc(z) = t * exp(p(t) - z * z), where t = 1 / (1 + z / 2). The polynomial p is a least-squares
// fit at Chebyshev's points for 0 <= z <= 10, past which erfc underflows.
#pragma once

#include "core/tensor.h"

namespace opyard {

// Calls `visit` with each coefficient of p, from that of the highest power.
template <class Visit>
OPYARD_HOST_DEVICE void for_each_erfc_coefficient(Visit visit) {
  const float coefficients[] = {0.0800272673f, -0.561881602f, 1.48869431f,
                                -1.79704714f,  0.862503529f,  -0.240185931f,
                                0.440219015f,  0.992856383f,  -1.26518607f};
  for (const float coefficient : coefficients) visit(coefficient);
}

}  // namespace opyard
