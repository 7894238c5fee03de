// One call of an operator: checked, given a platform and a slot, then run.
#pragma once

#include "core/dispatch.h"

namespace opyard {

// Sets an enum or a format from its name. Null leaves an optional one absent.
void set_choice(const Parameter&, void* op, const char* text);

// Checks every argument but the outputs, which may be absent.
void check_inputs(const Operator&, void* op);

// The same, and then gives the shape that the operator's sole output must have.
const Tensor& infer_output(const Operator&, void* op);

// Calls `body`, which must not throw. The platform may keep its threads ready for calls meanwhile.
void run_with_threads_ready(const Platform&, int threads, void (*body)(void*), void* argument);

class Call {
 public:
  // `op` is the operator's struct with its arguments set. Throws unless the call is sound.
  Call(const Operator&, void* op, const Choice&);

  const Platform& platform() const { return *platform_; }
  Device device() const { return device_; }
  int slot() const { return slot_; }
  size_t workspace_size() const { return workspace_size_; }

  // Enough for the same call with any batch up to its own.
  size_t max_workspace_size() const;

  // For an operator that packs weights: the identity of what it writes.
  int64_t layout_token() const;

  void check_workspace(const Tensor& workspace) const;

  // For a compiled slot. Those that run in Python are the binding's to run.
  void run(void* stream, void* workspace) const;

 private:
  const Operator& operator_;
  void* op_;
  Device device_;
  const Platform* platform_;
  int slot_;
  const Backend* backend_ = nullptr;  // for the native slot only
  const Kernel* kernel_ = nullptr;
  size_t workspace_size_ = 0;
};

}  // namespace opyard
