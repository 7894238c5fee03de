// Threads that stay together for many kernels, such as those of a decoder's step.
//
// An OpenMP loop ends at a barrier, so one thread that has lost its core holds up the rest, which
// spin. A team waits only for tasks that were begun, and spins briefly before it sleeps. It is
// still made of OpenMP's threads, so it does not compete with torch's.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "platforms/cpu/cache_line.h"

namespace opyard {

// Runs tasks `first` to `end - 1` of a loop.
using RunTasks = void (*)(const void* loop, int64_t first, int64_t end);

// Shares a loop among the team that this thread leads, or else among `threads` for this loop alone.
void run_in_parallel(int threads, RunTasks, const void* loop, int64_t count);

// Names memory that a later loop will probably read. It need not be valid. The workers of the team
// that this thread leads, if any, prefetch its start whenever they have nothing else to do.
void prefetch_while_idle(const void* start);

class Team {
 public:
  // Calls `body`, which must not throw, on this thread. Other threads serve its loops meanwhile.
  static void lead(int threads, void (*body)(void*), void* argument);

  // Returns when tasks 0 to `count - 1` are done.
  void run(RunTasks, const void* loop, int64_t count);

  void prefetch_while_idle(const void* start);

 private:
  // Lets threads wait for a condition: spinning at first, and then asleep.
  class Signal {
   public:
    template <class Condition, class Spin>
    void wait(Condition, Spin);
    void notify();

   private:
    std::atomic<int> sleepers_{0};
    std::mutex mutex_;
    std::condition_variable changed_;
  };

  void serve();
  template <class FirstOf>
  void take_tasks(FirstOf);
  void prefetch_or_relax();

  int threads_ = 1;
  // The loop cannot change while a thread holds tasks of it, and only such a thread reads it.
  RunTasks run_tasks_ = nullptr;
  const void* loop_ = nullptr;

  alignas(kCacheLineBytes) std::atomic<int64_t> untaken_{0}, taken_by_workers_{0};
  std::atomic<bool> is_dismissed_{false};
  alignas(kCacheLineBytes) std::atomic<int64_t> unfinished_{0};
  alignas(kCacheLineBytes) std::atomic<uintptr_t> to_prefetch_{0};
  std::atomic<int> prefetched_bytes_{0};
  alignas(kCacheLineBytes) Signal has_work_, is_finished_;
};

}  // namespace opyard
