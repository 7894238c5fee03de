#include "generated/ops/softmax.h"

#include "platforms/cpu/rows.h"

namespace opyard::OPYARD_TARGET {
namespace {

// This many of a row's exponentials are kept for the last pass. The rest are computed again.
constexpr int kKept = 8192;

template <class T>
__attribute__((flatten)) void softmax_of(const Row<T> row) {
  Floats peaks = splat(-INFINITY);
  for (int64_t at = 0; at < row.width; at += kLanes) {
    peaks = max_ignoring_nan(peaks, row.padded(at, row.load_at(at), -INFINITY));
  }
  const float peak = max_lanes(peaks);
  const auto weights_at = [&](int64_t at) { return exp_nonpositive(row.load_at(at) - peak); };

  Floats kept[kKept / kLanes];
  const float total = row.sum([&](int64_t at) {
    row.prefetch_at(at);
    const Floats weights = weights_at(at);
    if (at < kKept) kept[at / kLanes] = weights;
    return weights;
  });
  const float scale = 1 / total;
  for (int64_t at = 0; at < row.width; at += kLanes) {
    row.store_at(at, (at < kKept ? kept[at / kLanes] : weights_at(at)) * scale);
  }
}

void run(const Softmax& op, const Context& context) {
  for_each_row(op, context, [](auto row) { softmax_of(row); });
}

}  // namespace

const Kernel softmax = kernel_of<Softmax, run>();

}  // namespace opyard::OPYARD_TARGET
