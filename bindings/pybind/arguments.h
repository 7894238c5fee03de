// From Python objects to an operator's struct.
#pragma once

#include <pybind11/pybind11.h>

#include <memory>
#include <optional>
#include <vector>

#include "core/registry.h"
#include "opyard/base.h"

namespace opyard::python {

namespace py = pybind11;

// A function of the Python module that deals with the arrays' frameworks.
py::object frameworks(const char* function);

int64_t to_integer(const char* name, py::handle);

// Keeps what it borrowed alive, so it must outlast the call.
class Arguments {
 public:
  // `values` has one entry for each parameter. A tensor that is None stays absent.
  // `stream` is the call's own, or None.
  Arguments(const Operator&, const py::tuple& values, py::handle stream = Py_None);

  void* op() const { return op_; }
  int64_t elements() const { return elements_; }

  void borrow_array(const char* name, py::handle array, bool written, Tensor& view);

  // The stream that the tensors' framework is queueing work on, if it says so through DLPack.
  std::optional<void*> current_stream(Device) const;

  // Memory from that framework, for work on its current stream. Null if DLPack yields none.
  void* allocate(Device, size_t bytes);

 private:
  const DLTensor* export_array(const char* name, py::handle array, bool written);

  OperatorStorage storage_;
  void* op_;
  py::handle stream_;
  int64_t elements_ = 0;
  const DLPackExchangeAPI* framework_ = nullptr;
  std::vector<py::object> capsules_;
  std::unique_ptr<DLManagedTensorVersioned, void (*)(DLManagedTensorVersioned*)> allocated_{
      nullptr, [](DLManagedTensorVersioned* tensor) { tensor->deleter(tensor); }};
};

}  // namespace opyard::python
