// PyTorch's stable C ABI, found at run time: nothing links to libtorch or includes its headers.
#pragma once

#include <dlfcn.h>

#include <string>

#include "core/error.h"
#include "core/tensor.h"

namespace opyard::torch {

using Status = int32_t;  // 0 is success
using Value = uint64_t;  // an argument or a result
using Handle = void*;    // a tensor, a list, a string or a stream guard

// A loaded library's functions, and those of the libraries that it needs.
class Library {
 public:
  // Binds lazily: vLLM's libraries leave Python's symbols undefined.
  explicit Library(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_LAZY)) {
    if (!handle_) fail(OPYARD_UNSUPPORTED_ERROR, "%s", dlerror());
  }

  // Converts to any function pointer.
  struct Symbol {
    void* address;

    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };

  Symbol if_present(const std::string& name) const { return {dlsym(handle_, name.c_str())}; }
  Symbol operator[](const std::string& name) const {
    const Symbol symbol = if_present(name);
    if (!symbol.address) fail(OPYARD_UNSUPPORTED_ERROR, "%s", dlerror());
    return symbol;
  }

 private:
  void* handle_;
};

struct Abi {
  // The conventions that our stacks follow: those of torch 2.11.
  static constexpr uint64_t kVersion = uint64_t{2} << 56 | uint64_t{11} << 48;

  Library torch;
  Status (*delete_tensor)(Handle) = torch["aoti_torch_delete_tensor_object"];
  Status (*data_of)(Handle, void**) = torch["aoti_torch_get_data_ptr"];
  Status (*rank_of)(Handle, int64_t*) = torch["aoti_torch_get_dim"];
  Status (*shape_of)(Handle, int64_t**) = torch["aoti_torch_get_sizes"];
  Status (*view_at)(Handle, int64_t byte, int32_t dtype, int64_t rank, const int64_t* shape,
                    const int64_t* strides, Handle*) = torch["aoti_torch__alloc_from_pool"];
  Status (*copy)(Handle to, Handle from, int32_t non_blocking) = torch["aoti_torch_copy_"];
  Status (*zero)(Handle) = torch["aoti_torch_zero_"];
  Status (*new_list)(size_t, Handle*) = torch["torch_new_list_reserve_size"];
  Status (*append)(Handle, Value) = torch["torch_list_push_back"];
  Status (*item_of)(Handle list, size_t index, Value*) = torch["torch_list_get_item"];
  Status (*size_of)(Handle list, size_t*) = torch["torch_list_size"];
  Status (*delete_list)(Handle) = torch["torch_delete_list"];
  Status (*new_string)(const char*, size_t length, Handle*) = torch["torch_new_string_handle"];
  Status (*dispatch)(const char* name, const char* overload, Value* stack,
                     uint64_t version) = torch["torch_call_dispatcher"];
  // These two came with torch 2.13.
  Status (*new_value)(Value**) = torch.if_present("torch_new_stable_ivalue");
  const char* (*last_error)() = torch.if_present("torch_exception_get_what_without_backtrace");
};

}  // namespace opyard::torch
