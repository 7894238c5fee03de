// How the CPU's kernels cut their work into tasks.
#pragma once

#include "core/tensor.h"

namespace opyard::cpu_schedule {

// A quantised layer's task is a panel of 64 outputs. For one row with int8 activations, it is a
// quarter of a panel if some threads would otherwise have none.
constexpr int kQuarters = 4;

inline int tasks_in_a_panel(int64_t rows, int64_t panels, bool rounds_to_int8, int threads) {
  return rows == 1 && rounds_to_int8 && panels < threads ? kQuarters : 1;
}

// Up to this many routes, the experts' down projection keeps each route's results, so that every
// panel of every expert is a task. Past it, that would take too much of the cache.
constexpr int64_t kMostKeptRoutes = 128;

inline bool keeps_routes(int64_t routes) { return routes <= kMostKeptRoutes; }

// An unquantised layer's task has this many outputs, or one tile of them if some threads would
// otherwise have none.
constexpr int kDenseTaskRows = 64, kDenseTaskOutputs = 24;

inline int dense_task_outputs(int64_t rows, int64_t outputs, int tile_outputs, int threads) {
  const int64_t tasks = ceil_div(rows, kDenseTaskRows) * ceil_div(outputs, kDenseTaskOutputs);
  return tasks < threads ? tile_outputs : kDenseTaskOutputs;
}

// Attention's task is one KV head and one piece of its keys. Each piece has a softmax of its own,
// so this size decides the bits, and is the same for every call.
constexpr int64_t kPieceKeys = 128;

}  // namespace opyard::cpu_schedule
