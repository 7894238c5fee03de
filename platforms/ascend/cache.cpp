#include "platforms/ascend/cache.h"

#include <aclnnop/aclnn_s_where.h>
#include <aclnnop/aclnn_sort.h>

#include <numeric>

namespace opyard::ascend {
namespace {

// aclnn would copy the whole of a strided cache to index it. So all the memory that the cache spans
// is seen as one contiguous matrix, whose rows are as long as the strides allow: usually a head.
Array as_rows(const Array& cache) {
  int64_t width = cache.shape[3], span = cache.shape[3];
  for (int axis = 0; axis < 3; ++axis) {
    if (cache.shape[axis] > 1) width = std::gcd(width, cache.strides[axis]);
    span += (cache.shape[axis] - 1) * cache.strides[axis];
  }
  return cache.view({span / width, width});
}

// The rows of that matrix that hold the slots, in order.
Array rows_of(const Array& cache, const Array& slots) {
  Launcher& launcher = *cache.launcher;
  const int64_t page_size = cache.shape[1], heads = cache.shape[2], width = as_rows(cache).shape[1];
  const Array column = slots.reshape({slots.count(), 1, 1});
  const Array pages = column.floor_divide(page_size), places = column - pages * page_size;
  const Array starts = pages * (cache.strides[0] / width) + places * (cache.strides[1] / width);
  const Array head_starts = arange(launcher, heads).view({heads, 1}) * (cache.strides[2] / width);
  const Array rows = starts + (head_starts + arange(launcher, cache.shape[3] / width));
  return rows.view({rows.count()});
}

// Writes `heads` to the slots. If `keeps_old` is true, it writes back what they hold instead.
void write_unless(const Array& keeps_old, const Array& cache, const Array& slots,
                  const Array& heads) {
  const Launcher::Scope scope(*cache.launcher);
  const Array matrix = as_rows(cache), rows = rows_of(cache, slots);
  const Array old = matrix.select(0, rows), chosen = scratch(*old.launcher, old.dtype, old.sizes());
  cache.launcher->call(OPYARD_ACLNN(SWhere), keeps_old, old, heads.view(old.sizes()), chosen);
  matrix.put_rows(rows, chosen);
}

}  // namespace

Array read_slots(const Array& cache, const Array& slots) {
  Shape shape = slots.sizes();
  shape.insert(shape.end(), {cache.shape[2], cache.shape[3]});
  return as_rows(cache).select(0, rows_of(cache, slots)).view(shape);
}

// aclnn cannot skip an index. So a skipped token repeats the write of the first token that is not
// skipped. If all are skipped, one slot is given what it holds.
void write_slots(const Array& slot_mapping, const Array& key, const Array& key_cache,
                 const Array& value, const Array& value_cache) {
  if (key.count() == 0 || key_cache.count() == 0) return;
  Launcher& launcher = *key.launcher;
  const int64_t T = key.shape[0];
  const Indices given(slot_mapping, key_cache.count(2));

  // Sorting the tokens by whether they are skipped puts that first token in front.
  const Array sorted_flags = scratch(launcher, DType::float32, {T});
  const Array sorted_tokens = scratch(launcher, DType::int64, {T});
  launcher.call(OPYARD_ACLNN(Sort), given.is_outside.to_float(), /*stable=*/true, /*dim=*/0,
                /*descending=*/false, sorted_flags, sorted_tokens);
  const Array substitute = sorted_tokens.narrow(0, 0, 1);
  const Array all_are_skipped = sorted_flags.narrow(0, 0, 1) > 0;
  const Array tokens = scratch(launcher, DType::int64, {T});
  launcher.call(OPYARD_ACLNN(SWhere), given.is_outside, substitute, arange(launcher, T), tokens);

  const Array slots = given.clamped.select(0, tokens);
  write_unless(all_are_skipped, key_cache, slots, key.select(0, tokens));
  write_unless(all_are_skipped, value_cache, slots, value.select(0, tokens));
}

}  // namespace opyard::ascend
