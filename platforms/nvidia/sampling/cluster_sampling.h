#pragma once

#include "generated/ops/sample.h"

namespace opyard::nvidia {

// Needs Hopper.
void sample_in_clusters(const Sample&, const Context&);

}  // namespace opyard::nvidia
