#include "bindings/torch/provider.h"

#include <sys/stat.h>

#include "core/view.h"

namespace opyard::torch {
namespace {

// Only Python can read a schema, so other hosts rely on the match made at configure time.
Match as_resolved(const Contract& contract) {
  for (const Stamp& stamp : contract.stamps) {
    struct stat now;
    const bool found = stat(stamp.path, &now) == 0;
    if (found && now.st_size == stamp.size && now.st_mtime == stamp.modified) continue;
    fail(OPYARD_UNSUPPORTED_ERROR,
         "%s has %s since Opyard was configured; configure and build again", stamp.path,
         found ? "changed" : "gone");
  }
  return {contract.resolved_schema, contract.resolved_torch, contract.resolved_library};
}

}  // namespace

Provider::Provider(const Contract& contract, const Match& match)
    : contract(contract), schema(match.schema), abi{Library(match.torch)} {
  const Library library(match.library);
  const auto constant = [&](const std::string& name) {
    int32_t (*get)() = abi.torch["aoti_torch_" + name];
    return get();
  };
  const std::string device = contract.torch_device, runtime = contract.runtime_prefix;
  plugged_in = !abi.torch.if_present("aoti_torch_device_type_" + device).address;
  const Library& owner = plugged_in ? library : abi.torch;
  device_type = constant("device_type_" + (plugged_in ? "privateuse1" : device));
  for (const DType dtype : kDTypes) dtypes[dtype] = constant("dtype_" + name_of(dtype));
  // A plug-in with a kind of storage of its own has its own way to wrap memory.
  const std::string wrap = "aoti_torch_create_tensor_from_blob";
  from_blob = owner.if_present(wrap + "_" + device);
  if (!from_blob) from_blob = abi.torch[wrap];
  if (device == "cpu") return;
  current_device = abi.torch["aoti_torch_get_current_device_index"];
  current_stream = owner["aoti_torch_get_current_" + device + "_stream"];
  enter_stream = owner["aoti_torch_create_" + device + "_stream_guard"];
  leave_stream = owner["aoti_torch_delete_" + device + "_stream_guard"];
  if (runtime.empty()) return;
  // Each copy of a runtime keeps its own last error, so this must be the provider's copy.
  pending_error = library[runtime + "GetLastError"];
  error_name = library[runtime + "GetErrorName"];
}

const Provider& provider_of(const Contract& contract, std::atomic<const Provider*>& cache,
                            Matcher match) {
  if (const Provider* known = cache) return *known;
  // A lock could deadlock with the GIL. Threads that race here each leave one small Provider.
  return *(cache = new Provider(contract, match ? match(contract.number) : as_resolved(contract)));
}

}  // namespace opyard::torch
