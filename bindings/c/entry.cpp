#include "bindings/c/entry.h"

#include <algorithm>

#include "core/loader.h"

namespace opyard {

const char kLibraryFolder[] = "";

namespace c {
namespace {

thread_local char last_error[4096];

constexpr opyard_options kDefaults{};

Call checked(const Operator& operator_, void* op, const opyard_options& options) {
  Choice choice{options.platform, std::nullopt};
  if (options.has_slot) choice.slot = options.slot;
  return Call(operator_, op, choice);
}

void run_checked(const Call& call, const opyard_options& options) {
  // Only the part that will be written has to stay clear of the arguments.
  const int64_t size =
      options.workspace ? std::min(options.workspace_size, call.workspace_size()) : 0;
  call.check_workspace({true, options.workspace, DType::uint8, call.device(), 1, {size}, {1}});
  call.run(options.stream, options.workspace);
}

}  // namespace

opyard_status report(const char* function, const Failure& failure) {
  snprintf(last_error, sizeof last_error, "%s: %s", function, failure.message.c_str());
  return failure.status;
}

void run(const Operator& operator_, void* op, const opyard_options* given) {
  const opyard_options& options = given ? *given : kDefaults;
  run_checked(checked(operator_, op, options), options);
}

void pack(const Operator& operator_, void* op, const opyard_options* given, int64_t* layout) {
  if (!layout) fail(OPYARD_ARGUMENT_ERROR, "layout: is required");
  const opyard_options& options = given ? *given : kDefaults;
  const Call call = checked(operator_, op, options);
  run_checked(call, options);
  *layout = call.layout_token();
}

void workspace_size(const Operator& operator_, void* op, const opyard_options* given,
                    size_t* size) {
  if (!size) fail(OPYARD_ARGUMENT_ERROR, "size: is required");
  *size = checked(operator_, op, given ? *given : kDefaults).workspace_size();
}

void max_workspace_size(const Operator& operator_, void* op, const opyard_options* given,
                        size_t* size) {
  if (!size) fail(OPYARD_ARGUMENT_ERROR, "size: is required");
  *size = checked(operator_, op, given ? *given : kDefaults).max_workspace_size();
}

void shape(const Operator& operator_, void* op, int64_t* shape) {
  if (!shape) fail(OPYARD_ARGUMENT_ERROR, "shape: is required");
  const Tensor& output = infer_output(operator_, op);
  std::copy_n(output.shape, output.rank, shape);
}

}  // namespace c
}  // namespace opyard

const char* opyard_last_error() { return opyard::c::last_error; }
