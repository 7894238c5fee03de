#include "generated/ops/reshape_and_cache_flash.h"

#include "platforms/ascend/cache.h"

namespace opyard::ascend {
namespace {

void steps(const ReshapeAndCacheFlash& op, Launcher& launcher) {
  write_slots(Array(launcher, op.slot_mapping), Array(launcher, op.key),
              Array(launcher, op.key_cache), Array(launcher, op.value),
              Array(launcher, op.value_cache));
}

}  // namespace

const Kernel reshape_and_cache_flash = kernel_of_steps<ReshapeAndCacheFlash, steps>();

}  // namespace opyard::ascend
