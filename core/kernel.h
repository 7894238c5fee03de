// The interface between the core and a platform's library.
#pragma once

#include "core/tensor.h"

namespace opyard {

// Cuts a workspace into aligned arrays. With no memory behind it, it only measures.
class Workspace {
 public:
  static constexpr size_t kAlignment = 256;

  explicit Workspace(void* memory = nullptr)
      : start_(ceil_div(reinterpret_cast<intptr_t>(memory), kAlignment) * kAlignment) {}

  template <class T>
  T* take(int64_t count) {
    T* array = reinterpret_cast<T*>(start_ + used_);
    used_ += ceil_div(count * sizeof(T), kAlignment) * kAlignment;
    return array;
  }

  // Includes the slack that lets the caller's memory start anywhere.
  size_t size() const { return used_ ? used_ + kAlignment : 0; }

 private:
  uintptr_t start_;
  size_t used_ = 0;
};

struct Context {
  Device device;
  void* stream;
  void* workspace;
  bool forked;  // this process is a fork, so its parent's worker threads are gone
};

struct OptionalReal {
  bool present = false;
  double value = 0;
};

// `op` is the operator's generated struct, already checked.
struct Kernel {
  void (*run)(const void* op, const Context&);
  size_t (*workspace_size)(const void* op);
  int revision = 1;  // arguments of a later revision are refused, unless they have their defaults
};

// The vendors' compilers copy every constant to the device, where a host function cannot link.
#ifdef OPYARD_VENDOR_COMPILER
#define OPYARD_HOST_CONSTEXPR
#else
#define OPYARD_HOST_CONSTEXPR constexpr
#endif

template <class Op, void (*run)(const Op&, const Context&)>
OPYARD_HOST_CONSTEXPR Kernel kernel_of() {
  return {[](const void* op, const Context& context) { run(*static_cast<const Op*>(op), context); },
          [](const void*) { return size_t{0}; }};
}

// For a kernel with a workspace. `Scratch{op, workspace}` takes its arrays from the workspace. The
// same code gives the workspace's size, when it runs with no memory behind it.
template <class Op, class Scratch, void (*run)(const Op&, const Scratch&, const Context&)>
OPYARD_HOST_CONSTEXPR Kernel kernel_of() {
  return {[](const void* erased, const Context& context) {
            const Op& op = *static_cast<const Op*>(erased);
            Workspace workspace(context.workspace);
            run(op, Scratch{op, workspace}, context);
          },
          [](const void* op) {
            Workspace workspace;
            (void)Scratch{*static_cast<const Op*>(op), workspace};
            return workspace.size();
          }};
}

// For a kernel that honours the arguments that op.yaml marks with `since`, up to this revision.
OPYARD_HOST_CONSTEXPR inline Kernel knows_revision(int revision, Kernel kernel) {
  kernel.revision = revision;
  return kernel;
}

// Runs one operator on the kernel of another, whose struct `convert` makes.
template <auto convert, const Kernel& kernel>
OPYARD_HOST_CONSTEXPR Kernel wrapper_of() {
  return {[](const void* op, const Context& context) {
            const auto other = convert(op);
            kernel.run(&other, context);
          },
          [](const void* op) {
            const auto other = convert(op);
            return kernel.workspace_size(&other);
          }};
}

struct Backend {
  const char* variant;           // which of the platform's builds was chosen, for people to read
  const Kernel* const* kernels;  // by operator number
  // Runs a kernel on the context's device, and reports what the runtime has to say about it.
  void (*launch)(const Kernel&, const void* op, const Context&);
  // Calls `body`, and keeps the platform's threads ready for its kernels. Null if it has none.
  void (*with_threads_ready)(int threads, void (*body)(void*), void* argument) = nullptr;
};

}  // namespace opyard

// The one symbol that a platform's library exports.
extern "C" __attribute__((visibility("default"))) const opyard::Backend* opyard_open_platform();
