// One call of a provider's operator. The code generated from each contract drives it.
#pragma once

#include <memory>
#include <vector>

#include "bindings/torch/provider.h"
#include "core/checks.h"
#include "core/kernel.h"

namespace opyard::torch {

// A contiguous tensor under another shape.
Tensor view(const Tensor&, check::Sizes);
// A part of one axis, and a new axis of size 1.
Tensor sliced(const Tensor&, int axis, int64_t first, int64_t end);
Tensor with_axis(const Tensor&, int axis);
Tensor scratch(Workspace&, DType, check::Sizes);

class Adapter {
 public:
  static constexpr int kMaxValues = 64;

  // Until it is destroyed, torch works on the context's device and stream.
  Adapter(const Provider&, const Context&);

  void zero(const Tensor&) const;
  void copy(const Tensor& to, const Tensor& from) const;

  // Push every argument of the schema, in order: the stack has no length and no defaults.
  void push(Value value) { stack_[size_++] = value; }
  void push_optional(const Tensor&);
  Value tensor(const Tensor&) const;
  static Value real(double);
  Value text(const std::string&) const;
  Value list(check::Sizes) const;
  Value some(Value) const;

  // The schema says how many tensors come back.
  void invoke(int results);
  // For a result that is a list of at least this many tensors.
  void invoke_for_list(size_t results);
  void expect_result(int number, const char* name, const Tensor& passed) const;
  void copy_result(int number, const char* name, const Tensor& to) const;

 private:
  using Owned = std::unique_ptr<void, Status (*)(Handle)>;

  Owned wrap(const Tensor&) const;
  Owned own(const Tensor&) const;
  void require(Status) const;
  void dispatch();
  void check_results(size_t count) const;

  const Provider& provider_;
  const Abi& abi_;
  const Device device_;
  Owned stream_guard_;
  Value stack_[kMaxValues] = {};
  int size_ = 0;
  std::vector<Owned> results_;  // after the guard, so that they are freed on its stream
};

}  // namespace opyard::torch
