#include "generated/ops/reshape_and_cache_flash.h"

#include "platforms/ascend/cache.h"

namespace opyard::ascend {
namespace {

void steps(const ReshapeAndCacheFlash& op, Sequence& sequence) {
  write_slots(Array(sequence, op.slot_mapping), Array(sequence, op.key),
              Array(sequence, op.key_cache), Array(sequence, op.value),
              Array(sequence, op.value_cache));
}

}  // namespace

const Kernel reshape_and_cache_flash = kernel_of_steps<ReshapeAndCacheFlash, steps>();

}  // namespace opyard::ascend
