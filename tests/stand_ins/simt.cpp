// The SIMT emulator. Each thread of a block is a fiber, which runs until it shuffles, multiplies
// matrices, meets a barrier or ends. A warp runs as far ahead of the others as it may, so a missing
// barrier shows; and every other launch takes blocks, warps and lanes backwards, so no one order
// can hide it.

#include "simt.h"

#include <ucontext.h>

#include <mutex>

#include "devices.h"

namespace stand_in {
inline namespace STAND_IN_VENDOR {

Index threadIdx, blockIdx, blockDim, gridDim;
Matrices matrices;

namespace {

constexpr int kMostThreads = 256;  // Hygon's default launch bound
constexpr size_t kStackBytes = 128 << 10, kStaggerBytes = 5 * 64;

enum class State { ready, shuffling, multiplying, at_barrier, done };

struct Fiber {
  void* registers[5];
  bool started;
  State state;
  int offered, received, partner;
};

Fiber fibers[kMostThreads];
void* scheduler[5];
Body body;

// GCC requires the jump to be in another function than the one that saves.
[[gnu::noipa]] void jump(void** to) { __builtin_longjmp(to, 1); }

[[gnu::noipa]] void yield(State state) {
  fibers[threadIdx.x].state = state;
  if (!__builtin_setjmp(fibers[threadIdx.x].registers)) jump(scheduler);
}

void serve() {
  for (;; yield(State::done)) body();
}

[[gnu::noipa]] void start() {
  ucontext_t context;
  getcontext(&context);
  // The tops of stacks of one size would compete for the same few lines of the cache.
  const size_t bytes = kStackBytes + threadIdx.x * kStaggerBytes;
  context.uc_stack = {malloc(bytes), 0, bytes};
  makecontext(&context, serve, 0);
  setcontext(&context);
}

[[gnu::noipa]] void resume(unsigned thread) {
  threadIdx.x = thread;
  if (__builtin_setjmp(scheduler)) return;
  if (fibers[thread].started) jump(fibers[thread].registers);
  fibers[thread].started = true;
  start();
}

bool backwards;
unsigned turn(unsigned number, unsigned count) { return backwards ? count - 1 - number : number; }

void multiply_matrices() {
  using Row = float __attribute__((vector_size(64)));
  float a[16 * 16];
  Row b[16];
  const auto widen = [](const uint16_t* from, float* to) {
    if (matrices.are_bfloat16) {
      for (int i = 0; i < 16 * 16; ++i) to[i] = __uint_as_float(uint32_t{from[i]} << 16);
    } else {
      for (int i = 0; i < 16 * 16; ++i) to[i] = __builtin_bit_cast(_Float16, from[i]);
    }
  };
  widen(matrices.left, a), widen(matrices.right, reinterpret_cast<float*>(b));
  for (int m = 0; m < 16; ++m) {
    Row sum{};
#pragma GCC unroll 16
    for (int k = 0; k < 16; ++k) sum += a[m * 16 + k] * b[k];
    memcpy(matrices.product + m * 16, &sum, sizeof sum);
  }
}

// Runs to the next barrier or the end.
void run_warp(unsigned first, unsigned lanes) {
  for (Fiber* warp = fibers + first; !fault;) {
    unsigned shuffling = 0, multiplying = 0;
    for (unsigned lane = 0; lane < lanes; ++lane) resume(first + turn(lane, lanes));
    for (unsigned lane = 0; lane < lanes; ++lane) {
      shuffling += warp[lane].state == State::shuffling;
      multiplying += warp[lane].state == State::multiplying;
    }
    if (multiplying > 0) {
      if (multiplying < lanes) fault = "only part of a warp reached a matrix instruction";
      multiply_matrices();
      continue;
    }
    if (shuffling == 0) return;
    if (shuffling < lanes) fault = "only part of a warp reached a shuffle";
    for (unsigned lane = 0; lane < lanes; ++lane) {
      warp[lane].received = warp[warp[lane].partner % lanes].offered;
    }
  }
}

void run_block(unsigned threads, unsigned lanes) {
  for (unsigned waiting = threads; waiting && !fault;) {
    const unsigned warps = threads / lanes;
    for (unsigned warp = 0; warp < warps; ++warp) run_warp(turn(warp, warps) * lanes, lanes);
    waiting = 0;
    for (unsigned t = 0; t < threads; ++t) waiting += fibers[t].state == State::at_barrier;
    if (!fault && waiting && waiting < threads) fault = "only part of a block reached a barrier";
  }
}

}  // namespace

void synchronize_block() { yield(State::at_barrier); }

// As on hardware, a partner outside the lane's `width` gives it its own value back.
int shuffle(int value, int lanes, int width, bool whole_mask) {
  if (!whole_mask) fault = "a shuffle's mask leaves lanes out";
  Fiber& self = fibers[threadIdx.x];
  self.offered = value;
  self.partner = lanes < width ? threadIdx.x ^ lanes : threadIdx.x;
  yield(State::shuffling);
  return self.received;
}

void report(const char* what) { fault = what; }

void multiply_in_warp() { yield(State::multiplying); }

void run_grid(unsigned blocks, unsigned threads, int warp_size, API(Stream_t) stream, Body kernel) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!is_usable(stream)) return;
  if (!blocks || !threads || threads > kMostThreads || threads % warp_size) {
    fault = "invalid launch configuration";
  }
  body = kernel, gridDim.x = blocks, blockDim.x = threads, backwards = !backwards;
  for (unsigned block = 0; block < blocks && !fault; ++block) {
    blockIdx.x = turn(block, blocks);
    run_block(threads, warp_size);
  }
  for (Fiber& fiber : fibers) fiber.started &= !fault;  // some are stuck
}

}  // namespace STAND_IN_VENDOR
}  // namespace stand_in

API(Error_t) API(GetDeviceCount)(int* count) { return *count = device_count(), API(Success); }
API(Error_t) API(GetDevice)(int* device) { return *device = current_device, API(Success); }
API(Error_t) API(SetDevice)(int device) { return select_device(device), API(GetLastError)(); }
API(Error_t) API(GetLastError)() { return take_fault() ? API(ErrorUnknown) : API(Success); }
const char* API(GetErrorString)(API(Error_t)) { return reported; }
