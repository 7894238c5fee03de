// Makes each call that aarch64.py sends through the C API, and sends its memory back.

#include <opyard/opyard.h>

#include <cstdio>
#include <cstdlib>
#include <type_traits>
#include <utility>
#include <vector>

struct Argument {
  double real;
  int64_t integer;
  int64_t offset;  // of a tensor in the memory, or -1 for an absent argument of any kind
  DLDataType dtype;
  int32_t rank;
  int64_t shape[6], strides[6];
  char text[32];
};

struct Request {
  std::vector<Argument> arguments;
  std::vector<DLTensor> tensors;
  opyard_options options;
  int64_t layout;

  template <class T>
  T take(size_t number) {
    if constexpr (std::is_same_v<T, const DLTensor*>) {
      return arguments[number].offset < 0 ? nullptr : &tensors[number];
    } else if constexpr (std::is_same_v<T, const double*>) {
      return arguments[number].offset < 0 ? nullptr : &arguments[number].real;
    } else if constexpr (std::is_same_v<T, const char*>) {
      return arguments[number].offset < 0 ? nullptr : arguments[number].text;
    } else if constexpr (std::is_same_v<T, int64_t*>) {
      return &layout;
    } else if constexpr (std::is_same_v<T, const opyard_options*>) {
      return &options;
    } else if constexpr (std::is_same_v<T, size_t*>) {
      return &options.workspace_size;
    } else {
      return std::is_same_v<T, double> ? T(arguments[number].real) : T(arguments[number].integer);
    }
  }

  template <class... Parameters, size_t... kNumbers>
  void call(opyard_status (*function)(Parameters...), std::index_sequence<kNumbers...>) {
    if (function(take<Parameters>(kNumbers)...) == OPYARD_OK) return;
    fprintf(stderr, "%s\n", opyard_last_error());
    exit(1);
  }
  template <class... Parameters>
  void call(opyard_status (*function)(Parameters...)) {
    call(function, std::index_sequence_for<Parameters...>());
  }
};

template <auto workspace_size, auto run>
void serve(Request& request) {
  request.call(workspace_size);
  std::vector<char> workspace(request.options.workspace_size, '\xFE');
  request.options.workspace = workspace.data();
  request.call(run);
}

#define OPERATOR(name) serve<opyard_##name##_workspace_size, opyard_##name>,
void (*const kOperators[])(Request&) = {
#include <operators.inc>
};

int main() {
  for (struct { size_t number, count, bytes; } head; fread(&head, sizeof head, 1, stdin);) {
    Request request{std::vector<Argument>(head.count), {}, {}, 0};
    char* const memory = static_cast<char*>(aligned_alloc(64, head.bytes));
    if (!fread(request.arguments.data(), sizeof(Argument) * head.count, 1, stdin)) return 1;
    if (!fread(memory, head.bytes, 1, stdin)) return 1;
    for (Argument& a : request.arguments) {
      request.tensors.push_back(
          {memory, {kDLCPU, 0}, a.rank, a.dtype, a.shape, a.strides, uint64_t(a.offset)});
    }
    kOperators[head.number](request);
    if (!fwrite(memory, head.bytes, 1, stdout)) return 1;
    if (!fwrite(&request.layout, sizeof request.layout, 1, stdout) || fflush(stdout)) return 1;
    free(memory);
  }
}
