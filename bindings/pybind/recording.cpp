#include "bindings/pybind/recording.h"

namespace opyard::python {

Recording*& Recording::current() {
  thread_local Recording* recording = nullptr;
  return recording;
}

void Recording::add(const Operator& operator_, const py::tuple& values, const Choice& choice) {
  const Call& call = calls_.emplace_back(operator_, values, choice).call;
  if (call.device().type != kDLCPU || call.slot() == kReferenceSlot) can_replay_ = false;
  if (call.workspace_size() > workspace_.size()) workspace_.resize(call.workspace_size());
}

void Recording::replay() {
  for (const Recorded& recorded : calls_) recorded.call.run(/*stream=*/nullptr, workspace_.data());
}

}  // namespace opyard::python
