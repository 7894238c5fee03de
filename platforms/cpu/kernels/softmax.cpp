#include "generated/ops/softmax.h"

#include "platforms/cpu/rows.h"

namespace opyard::OPYARD_TARGET {
namespace {

// This many of a row's exponentials are kept for the last pass. The rest are computed again.
constexpr int kKept = 8192;
// The exponentials of a run of vectors are computed together.
constexpr int kRunVectors = 4, kRun = kRunVectors * kLanes;

template <class T>
__attribute__((flatten)) void softmax_of(const Row<T> row) {
  Floats peaks = splat(-INFINITY);
  for_each_vector(0, row.width, [&](int64_t at, int64_t count) {
    peaks = max_ignoring_nan(peaks, padded(load(row.in + at, count), count, -INFINITY));
  });
  const float peak = max_lanes(peaks);

  Floats kept[kKept / kLanes];
  const int64_t kept_end = lesser(row.width, kKept) / kRun * kRun;
  for (int64_t first = 0; first < kept_end; first += kRun) {
    Floats run[kRunVectors];
#pragma GCC unroll 4
    for (int i = 0; i < kRunVectors; ++i) {
      row.prefetch_at(first + i * kLanes);
      run[i] = load_whole(row.in + first + i * kLanes) - peak;
    }
    exp_nonpositive_together(run);
#pragma GCC unroll 4
    for (int i = 0; i < kRunVectors; ++i) kept[first / kLanes + i] = run[i];
  }
  const auto weights_at = [&](int64_t at, int64_t count) {
    return at < kept_end ? kept[at / kLanes] : exp_nonpositive(load(row.in + at, count) - peak);
  };
  const float scale = 1 / row.sum(weights_at);
  for_each_vector(0, row.width, [&](int64_t at, int64_t count) {
    row.store_at(at, weights_at(at, count) * scale, count);
  });
}

void run(const Softmax& op, const Context& context) {
  for_each_row(op, context, [](auto row) { softmax_of(row); });
}

}  // namespace

const Kernel softmax = kernel_of<Softmax, run>();

}  // namespace opyard::OPYARD_TARGET
