// Threads come from OpenMP. Beside PyTorch that is its pool, so torch.set_num_threads governs both.
#pragma once

#include <omp.h>

#include "core/kernel.h"
#include "platforms/cpu/team.h"

namespace opyard::OPYARD_TARGET {

// `work` counts elements touched. Below a few microseconds of it, waking a thread costs more.
inline int threads_for(const Context& context, int64_t work) {
  constexpr int64_t kWorkPerThread = 1 << 14;
  if (context.forked || work < 2 * kWorkPerThread) return 1;
  return lesser(omp_get_max_threads(), work / kWorkPerThread);
}

// Cuts tasks 0 to `count - 1` into runs, and calls `run(first, end)` on each. It must not throw.
template <class Run>
void parallel_for_runs(int threads, int64_t count, Run run) {
  const RunTasks run_tasks = [](const void* erased, int64_t first, int64_t end) {
    (*static_cast<const Run*>(erased))(first, end);
  };
  if (threads == 1 || count <= 1) return run_tasks(&run, 0, count);
  run_in_parallel(threads, run_tasks, &run, count);
}

// Calls `task(0)` to `task(count - 1)`, which must not throw.
template <class Task>
void parallel_for(int threads, int64_t count, Task task) {
  parallel_for_runs(threads, count, [&](int64_t first, int64_t end) {
    for (int64_t at = first; at < end; ++at) task(at);
  });
}

}  // namespace opyard::OPYARD_TARGET
