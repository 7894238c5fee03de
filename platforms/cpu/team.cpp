#include "platforms/cpu/team.h"

#include <omp.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace opyard {
namespace {

// Longer than the gaps between a step's loops, and far shorter than a scheduler's time slice.
constexpr std::chrono::microseconds kLongestSpin{200};
constexpr int kSpinsPerClockRead = 64;
// An idle worker prefetches a little each time it polls for work, and in all no more than L2 holds.
constexpr int kBytesPerSpin = 4096, kMostPrefetchedBytes = 1 << 19;

thread_local Team* led_team = nullptr;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

template <class Condition, class Spin>
void Team::Signal::wait(Condition is_met, Spin spin_once) {
  if (is_met()) return;
  const auto deadline = std::chrono::steady_clock::now() + kLongestSpin;
  do {
    for (int spin = 0; spin < kSpinsPerClockRead; ++spin) {
      if (is_met()) return;
      spin_once();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  std::unique_lock lock(mutex_);
  ++sleepers_;
  changed_.wait(lock, is_met);
  --sleepers_;
}

void Team::Signal::notify() {
  if (sleepers_ == 0) return;
  // A thread that has just found the condition unmet holds the lock until it sleeps.
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
}

void Team::lead(int threads, void (*body)(void*), void* argument) {
  if (led_team) return body(argument);
  Team team;
  team.threads_ = threads;
#pragma omp parallel num_threads(threads)
  if (omp_get_thread_num() == 0) {
    led_team = &team;
    body(argument);
    led_team = nullptr;
    team.is_dismissed_ = true;
    team.has_work_.notify();
  } else {
    team.serve();
  }
}

void Team::run(RunTasks run_tasks, const void* loop, int64_t count) {
  run_tasks_ = run_tasks;
  loop_ = loop;
  taken_by_workers_ = 0;
  unfinished_ = count;
  untaken_ = count;
  has_work_.notify();
  // The workers start from the first task, whose memory they may have prefetched. So the leader
  // starts from the last.
  take_tasks([end = count](int64_t taken) mutable { return end -= taken; });
  is_finished_.wait([&] { return unfinished_ == 0; }, relax);
}

void Team::serve() {
  while (!is_dismissed_) {
    has_work_.wait([&] { return untaken_ > 0 || is_dismissed_; }, [&] { prefetch_or_relax(); });
    take_tasks([&](int64_t taken) { return taken_by_workers_.fetch_add(taken); });
    // If another process wants this core, it is best given up now, while no task is held.
    std::this_thread::yield();
  }
}

// A thread takes runs of neighbouring tasks, shorter towards the end, so that it streams through
// memory and none finishes late. `first_of(taken)` gives the first task of a run of that length.
template <class FirstOf>
void Team::take_tasks(FirstOf first_of) {
  for (int64_t left = untaken_; left > 0;) {
    const int64_t taken = std::max<int64_t>(1, left / (2 * threads_));
    if (!untaken_.compare_exchange_weak(left, left - taken)) continue;
    const int64_t first = first_of(taken);
    run_tasks_(loop_, first, first + taken);
    if ((unfinished_ -= taken) == 0) is_finished_.notify();
    left = untaken_;
  }
}

void Team::prefetch_while_idle(const void* start) {
  to_prefetch_.store(reinterpret_cast<uintptr_t>(start), std::memory_order_relaxed);
  prefetched_bytes_.store(0, std::memory_order_relaxed);
}

void Team::prefetch_or_relax() {
  if (to_prefetch_ == 0 || prefetched_bytes_ >= kMostPrefetchedBytes) return relax();
  const uintptr_t start = to_prefetch_ + prefetched_bytes_.fetch_add(kBytesPerSpin);
  for (int at = 0; at < kBytesPerSpin; at += kCacheLineBytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(start + at));
  }
}

void prefetch_while_idle(const void* start) {
  if (led_team) led_team->prefetch_while_idle(start);
}

void run_in_parallel(int threads, RunTasks run_tasks, const void* loop, int64_t count) {
  if (led_team) return led_team->run(run_tasks, loop, count);
#pragma omp parallel for num_threads(threads) schedule(guided)
  for (int64_t at = 0; at < count; ++at) run_tasks(loop, at, at + 1);
}

}  // namespace opyard
