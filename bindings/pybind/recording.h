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
  static Recording*& current();

  // Keeps the tensors alive. A replay reads and writes the memory that they have now.
  void add(const Operator&, const py::tuple& values, const Choice&);

  // False if a call was not for a compiled kernel on the host. Then it must not be replayed.
  bool can_replay() const { return can_replay_; }

  // It needs no GIL.
  void replay();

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
