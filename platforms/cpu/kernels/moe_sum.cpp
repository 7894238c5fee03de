#include "generated/ops/moe_sum.h"

#include "ops/moe_sum/counts.h"
#include "platforms/cpu/parallel.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {
namespace {

constexpr int64_t kTileWidth = 1024;  // columns whose sums stay in L1

template <class T>
void sum_tile(const MoeSum& op, int64_t token, int64_t first) {
  const int64_t width = lesser(kTileWidth, op.H - first);
  Floats sums[kTileWidth / kLanes] = {};
  for (int64_t route = token * op.top_k; route < (token + 1) * op.top_k; ++route) {
    if (!counts(op, route)) continue;
    const T* in = op.input.row<T>(route) + first;
    // The hardware's prefetcher cannot follow the jumps from one route to the next.
    const T* next = op.input.row<T>(lesser(route + 1, op.M * op.top_k - 1)) + first;
    for_each_vector(0, width, [&](int64_t at, int64_t count) {
      __builtin_prefetch(next + at);
      sums[at / kLanes] += load(in + at, count);
    });
  }
  T* out = op.output.row<T>(token) + first;
  for_each_vector(0, width,
                  [&](int64_t at, int64_t count) { store(out + at, sums[at / kLanes], count); });
}

void run(const MoeSum& op, const Context& context) {
  require_known_types(op);
  with_float_type(op.input.dtype, [&](auto type) {
    parallel_for(threads_for(context, op.input.count()), op.M, [&](int64_t token) {
      for (int64_t first = 0; first < op.H; first += kTileWidth) {
        sum_tile<decltype(type)>(op, token, first);
      }
    });
  });
}

}  // namespace

const Kernel moe_sum = kernel_of<MoeSum, run>();

}  // namespace opyard::OPYARD_TARGET
