// Whether views share memory. These may report an overlap that is not there, but never miss one.
#pragma once

#include "core/tensor.h"

namespace opyard {

bool overlaps_itself(const Tensor&);
bool overlap(const Tensor&, const Tensor&);
bool same_view(const Tensor&, const Tensor&);

}  // namespace opyard
