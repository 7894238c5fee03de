// A small real provider. Macros choose its faults, and so does the value of `epsilon`.
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <stdexcept>

#ifdef UNRESOLVED
extern "C" void symbol_of_another_torch();
void calls_it() { symbol_of_another_torch(); }
#endif

// Like vLLM's libraries, it needs a function that only a Python process has.
extern "C" int Py_IsInitialized();
int asks_python() { return Py_IsInitialized(); }

using torch::stable::Tensor;

// Writes `epsilon`, so that a test can tell who served it.
Tensor norm(Tensor input, Tensor result, Tensor, double epsilon) {
  if (epsilon == 1) throw std::runtime_error("the provider's own words");
  if (epsilon == 2) return input;
  if (epsilon == 3) return torch::stable::narrow(result, 0, 0, 1);
  return torch::stable::fill_(result, epsilon);
}

#ifdef SWAPPED
Tensor swapped(Tensor result, Tensor input, Tensor weight, double epsilon) {
  return norm(input, result, weight, epsilon);
}
STABLE_TORCH_LIBRARY(fork, m) {
  m.def("norm(Tensor result, Tensor input, Tensor weight, float epsilon) -> Tensor");
}
STABLE_TORCH_LIBRARY_IMPL(fork, CPU, m) { m.impl("norm", TORCH_BOX(&swapped)); }
#elif !defined(EMPTY)
STABLE_TORCH_LIBRARY(fork, m) {
  m.def("norm(Tensor input, Tensor result, Tensor weight, float epsilon) -> Tensor");
}
STABLE_TORCH_LIBRARY_IMPL(fork, CPU, m) { m.impl("norm", TORCH_BOX(&norm)); }
#endif
