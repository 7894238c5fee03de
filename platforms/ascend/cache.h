// A paged cache [pages, B, Hk, D], read and written by slot.
#pragma once

#include "platforms/ascend/array.h"

namespace opyard::ascend {

// Gives [..., Hk, D] for int64 slots [...], which must be in range.
Array read_slots(const Array& cache, const Array& slots);

// Writes each token's [Hk, D] to its slot of both caches. It skips slots that are out of range.
void write_slots(const Array& slot_mapping, const Array& key, const Array& key_cache,
                 const Array& value, const Array& value_cache);

}  // namespace opyard::ascend
