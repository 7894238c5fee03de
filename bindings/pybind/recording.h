// Calls that Python made once, and that can be made again without it, as a CUDA graph's can.
#pragma once

#include <list>

#include "bindings/pybind/arguments.h"
#include "core/call.h"

namespace opyard::python {

class Recording {
 public:
  Recording() = default;
  Recording(const Recording&) = delete;

  // The one that this thread's calls are added to, or null.
  static Recording*& current() {
    thread_local Recording* recording = nullptr;
    return recording;
  }

  // Keeps the tensors alive. A replay reads and writes the memory that they have now.
  void add(const Operator& operator_, const py::tuple& values, const Choice& choice) {
    const Call& call = calls_.emplace_back(operator_, values, choice).call;
    if (call.device().type != kDLCPU || runs_in_python(call.slot())) can_replay_ = false;
    if (call.workspace_size() > workspace_.size()) workspace_.resize(call.workspace_size());
  }

  // False if a call was not for a compiled kernel on the host. Then it must not be replayed.
  bool can_replay() const { return can_replay_; }

  // It needs no GIL.
  void replay() {
    for (const Recorded& recorded : calls_)
      recorded.call.run(/*stream=*/nullptr, workspace_.data());
  }

 private:
  struct Recorded {
    Recorded(const Operator& operator_, const py::tuple& values, const Choice& choice)
        : values(values), arguments(operator_, values), call(operator_, arguments.op(), choice) {}

    const py::tuple values;
    const Arguments arguments;
    const Call call;
  };

  std::list<Recorded> calls_;  // a call points into its arguments, which so must not move
  std::vector<char> workspace_;
  bool can_replay_ = true;
};

}  // namespace opyard::python
