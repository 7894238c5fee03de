#include "generated/ops/add.h"

#include "platforms/simt/elementwise.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Sum {
  __device__ static float of(float a, float b) { return a + b; }
};

}  // namespace

const Kernel add = kernel_of<Add, elementwise::binary<Add, Sum>>();

}  // namespace opyard::OPYARD_TARGET
