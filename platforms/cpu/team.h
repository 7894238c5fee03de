// Threads that stay together for many kernels, such as those of a decoder's step.
//
// A loop of OpenMP ends when every thread has been through it, so one thread that has lost its core
// holds up the rest, which spin. A team waits only for tasks that were begun, and not for long
// before it sleeps. It is still made of OpenMP's threads, so it does not compete with torch's.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace opyard {

// Runs tasks `first` to `end - 1` of a loop.
using RunTasks = void (*)(const void* loop, int64_t first, int64_t end);

// Shares a loop among the team that this thread leads, or else among `threads` for this loop alone.
void run_in_parallel(int threads, RunTasks, const void* loop, int64_t count);

class Team {
 public:
  // Calls `body`, which must not throw, on this thread. Other threads serve its loops meanwhile.
  static void lead(int threads, void (*body)(void*), void* argument);

  // Returns when tasks 0 to `count - 1` are done.
  void run(RunTasks, const void* loop, int64_t count);

 private:
  // Lets threads wait for a condition: spinning at first, and then asleep.
  class Signal {
   public:
    template <class Condition>
    void wait(Condition);
    void notify();

   private:
    std::atomic<int> sleepers_{0};
    std::mutex mutex_;
    std::condition_variable changed_;
  };

  void serve();
  void take_tasks();

  int threads_ = 1;
  // The loop cannot change while a thread holds tasks of it, and only such a thread reads it.
  RunTasks run_tasks_ = nullptr;
  const void* loop_ = nullptr;
  int64_t count_ = 0;

  alignas(64) std::atomic<int64_t> untaken_{0};
  std::atomic<bool> is_dismissed_{false};
  alignas(64) std::atomic<int64_t> unfinished_{0};
  alignas(64) Signal has_work_, is_finished_;
};

}  // namespace opyard
