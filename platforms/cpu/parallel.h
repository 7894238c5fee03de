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

// Calls `task(0)` to `task(count - 1)`, which must not throw.
template <class Task>
void parallel_for(int threads, int64_t count, Task task) {
  const RunTasks run_tasks = [](const void* erased, int64_t first, int64_t end) {
    for (int64_t at = first; at < end; ++at) (*static_cast<const Task*>(erased))(at);
  };
  if (threads == 1 || count <= 1) return run_tasks(&task, 0, count);
  run_in_parallel(threads, run_tasks, &task, count);
}

}  // namespace opyard::OPYARD_TARGET
