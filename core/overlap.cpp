#include "core/overlap.h"

#include <algorithm>

namespace opyard {
namespace {

// Bytes from the first element to the end of the last. Axes whose steps are whole numbers of
// `period` bytes are left out, unless that is 0.
int64_t span(const Tensor& t, int64_t period = 0) {
  int64_t bytes = t.item_size();
  for (int axis = 0; axis < t.rank; ++axis) {
    const int64_t step = t.strides[axis] * t.item_size();
    if (period == 0 || step % period != 0) bytes += (t.shape[axis] - 1) * step;
  }
  return bytes;
}

// Different columns of one buffer: along some axis of `low`, `high` always lies in the gaps.
bool interleaved(const Tensor& low, const Tensor& high, int64_t distance) {
  for (int axis = 0; axis < low.rank; ++axis) {
    const int64_t period = low.strides[axis] * low.item_size();
    if (period == 0) continue;
    const int64_t offset = distance % period;
    if (span(low, period) <= offset && offset + span(high, period) <= period) return true;
  }
  return false;
}

}  // namespace

bool overlaps_itself(const Tensor& t) {
  // Each axis must step over everything that the axes with smaller strides reach.
  for (int axis = 0; axis < t.rank; ++axis) {
    int64_t reach = 0;
    for (int other = 0; other < t.rank; ++other) {
      if (other == axis || t.strides[other] > t.strides[axis]) continue;
      reach += (t.shape[other] - 1) * t.strides[other];
    }
    if (t.shape[axis] > 1 && t.strides[axis] <= reach) return t.count() > 0;
  }
  return false;
}

bool overlap(const Tensor& a, const Tensor& b) {
  const int64_t distance = reinterpret_cast<intptr_t>(b.data) - reinterpret_cast<intptr_t>(a.data);
  if (distance < 0) return overlap(b, a);
  return distance < span(a) && a.count() && b.count() && !interleaved(a, b, distance);
}

bool same_view(const Tensor& a, const Tensor& b) {
  return a.data == b.data && a.dtype == b.dtype &&
         std::equal(a.shape, a.shape + a.rank, b.shape, b.shape + b.rank) &&
         std::equal(a.strides, a.strides + a.rank, b.strides);
}

}  // namespace opyard
