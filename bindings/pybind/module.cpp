// opyard._native: one generic entry for every operator, which the generated functions call.

#include <memory>
#include <utility>

#include "bindings/pybind/arguments.h"
#include "bindings/pybind/recording.h"
#include "core/call.h"
#include "core/error.h"
#include "core/loader.h"
#include "core/view.h"

namespace opyard {

const char kLibraryFolder[] = "lib/";

namespace python {
namespace {

// A kernel over fewer elements is done before the GIL could change hands.
constexpr int64_t kElementsWorthUnlocking = 4096;

[[noreturn]] void raise(const char* subject, const Failure& failure) {
  const char* const classes[] = {nullptr, "ArgumentError", "UnsupportedError", "DeviceError"};
  const std::string message = subject + (": " + failure.message);
  py::set_error(py::module_::import("opyard._runtime.errors").attr(classes[failure.status]),
                py::bytes(message).attr("decode")("utf-8", "replace"));
  throw py::error_already_set();
}

template <class Body>
auto guarded(const char* subject, Body body) {
  try {
    return body();
  } catch (const Failure& failure) {
    raise(subject, failure);
  }
}

const Operator& operator_taking(size_t number, const py::tuple& values) {
  if (number >= kOperators.size) throw py::index_error();
  const Operator& operator_ = kOperators[number];
  if (values.size() == operator_.parameters.size) return operator_;
  const auto names = join(operator_.parameters, [](const Parameter& p) { return p.name; });
  raise(operator_.name, {OPYARD_ARGUMENT_ERROR, "takes the arguments " + names});
}

Match match_contract(int number) {
  const py::object wanted =
      py::module_::import("opyard._runtime.build").attr("CONTRACTS")[py::int_(number)]["wanted"];
  const py::object found = py::module_::import("opyard._runtime.resolver").attr("attempt")(wanted);
  if (py::isinstance<py::str>(found)) throw Failure{OPYARD_UNSUPPORTED_ERROR, py::str(found)};
  return {found["schema"].cast<int>(), py::str(found["torch"]), py::str(found["library"])};
}

// Raises unless a kernel is registered there.
py::object user_kernel(const Operator& operator_, const Platform& platform, int slot) {
  const py::object find = py::module_::import("opyard._runtime.user_kernels").attr("find");
  return find(operator_.name, platform.name, slot);
}

void require_user_kernel(const Operator& operator_, const Platform& platform, int slot) {
  user_kernel(operator_, platform, slot);
}

Choice to_choice(py::handle slot, py::handle platform) {
  Choice choice{nullptr, std::nullopt, match_contract, require_user_kernel};
  if (!slot.is_none()) choice.slot = to_integer("slot", slot);
  if (!platform.is_none()) choice.platform = platform_named(std::string(py::str(platform))).name;
  return choice;
}

void* to_stream(py::handle stream, const Platform& platform) {
  const py::object handle = py::getattr(stream, platform.stream_attribute, stream);
  return reinterpret_cast<void*>(to_integer("stream", handle));
}

void* current_stream(const Arguments& arguments, const Call& call, py::handle like) {
  if (const auto stream = arguments.current_stream(call.device())) return *stream;
  const Platform& platform = call.platform();
  return to_stream(frameworks("current_stream")(like, platform.name, call.device().index),
                   platform);
}

// Returns the layout's token if the operator packs weights, and otherwise 0.
int64_t run(size_t number, const py::tuple& values, py::handle slot, py::handle platform,
            py::handle stream, py::object workspace) {
  const Operator& operator_ = operator_taking(number, values);
  return guarded(operator_.name, [&] {
    Arguments arguments(operator_, values, stream);
    const Choice choice = to_choice(slot, platform);
    const Call call(operator_, arguments.op(), choice);
    if (Recording* const recording = Recording::current())
      recording->add(operator_, values, choice);
    const bool on_host = call.device().type == kDLCPU;
    void* const queue = stream.is_none() ? current_stream(arguments, call, values[0])
                                         : to_stream(stream, call.platform());
    // What Python does for this call must go to the same stream as the kernel.
    const py::handle other_stream = on_host ? Py_None : stream;

    Tensor scratch;
    std::unique_ptr<char[]> host_memory;
    if (workspace.is_none() && call.workspace_size()) {
      if (on_host) {
        host_memory.reset(new (std::nothrow) char[call.workspace_size()]);
        if (!host_memory) {
          PyErr_Format(PyExc_MemoryError, "%s: workspace: cannot allocate %zu bytes",
                       operator_.name, call.workspace_size());
          throw py::error_already_set();
        }
        scratch.data = host_memory.get();
      } else if (stream.is_none()) {
        scratch.data = arguments.allocate(call.device(), call.workspace_size());
      }
      // Slower, but it serves any stream, and raises the framework's own error if memory is short.
      if (!scratch.data) {
        workspace =
            frameworks("allocate")(operator_.name, values[0], call.workspace_size(), other_stream);
      }
    }
    if (!workspace.is_none()) {
      arguments.borrow_array("workspace", workspace, true, scratch);
      call.check_workspace(scratch);
    }

    if (call.slot() == kReferenceSlot) {
      frameworks("run_reference")(operator_.name, values, other_stream);
    } else if (is_user_slot(call.slot())) {
      user_kernel(operator_, call.platform(), call.slot()).attr("run")(values, other_stream);
    } else {
      std::optional<py::gil_scoped_release> unlocked;
      if (!on_host || arguments.elements() > kElementsWorthUnlocking) unlocked.emplace();
      call.run(queue, scratch.data);
    }
    return operator_.result_layout ? call.layout_token() : 0;
  });
}

size_t workspace_size(size_t number, const py::tuple& values, py::handle slot, py::handle platform,
                      bool any_batch) {
  const Operator& operator_ = operator_taking(number, values);
  return guarded(operator_.name, [&] {
    const Arguments arguments(operator_, values);
    const Call call(operator_, arguments.op(), to_choice(slot, platform));
    if (is_user_slot(call.slot())) {
      user_kernel(operator_, call.platform(), call.slot()).attr("check")(values);
    }
    return any_batch ? call.max_workspace_size() : call.workspace_size();
  });
}

void check_given(size_t number, const py::tuple& values) {
  const Operator& operator_ = operator_taking(number, values);
  guarded(operator_.name, [&] { check_inputs(operator_, Arguments(operator_, values).op()); });
}

py::tuple layout_fields(int64_t token) {
  const Layout layout = guarded("opyard", [&] { return from_token("layout", token); });
  return py::make_tuple(kFormats[int(layout.format)].name, layout.group_size, name_of(layout.dtype),
                        layout.gated, layout.reordered);
}

py::tuple output_shape(size_t number, const py::tuple& values) {
  const Operator& operator_ = operator_taking(number, values);
  return guarded(operator_.name, [&] {
    const Arguments arguments(operator_, values);
    const Tensor& output = infer_output(operator_, arguments.op());
    py::tuple shape(output.rank);
    for (int axis = 0; axis < output.rank; ++axis) shape[axis] = output.shape[axis];
    return shape;
  });
}

const char* open_platform(const std::string& name) {
  return guarded(name.c_str(), [&] { return open_backend(platform_named(name)).variant; });
}

const char* level_of(const std::string& name) {
  return guarded(name.c_str(), [&] { return backend_of(platform_named(name)).variant; });
}

py::object record(Recording& recording, const py::function& body) {
  struct Guard {
    Recording* const outer;
    ~Guard() { Recording::current() = outer; }
  } guard{std::exchange(Recording::current(), &recording)};
  return body();
}

void replay(Recording& recording) {
  guarded("replay", [&] {
    if (!recording.can_replay()) fail(OPYARD_UNSUPPORTED_ERROR, "some calls need Python");
    const py::gil_scoped_release unlocked;
    recording.replay();
  });
}

// No exception may leave the platform's parallel region, so one is carried out of it.
py::object with_threads_ready(const std::string& name, int threads, const py::function& body) {
  struct Job {
    const py::function& body;
    py::object result;
    std::exception_ptr error;
  } job{body, {}, {}};
  const auto run_job = [](void* erased) {
    Job& job = *static_cast<Job*>(erased);
    try {
      job.result = job.body();
    } catch (const std::exception&) {
      job.error = std::current_exception();
    }
  };
  guarded(name.c_str(),
          [&] { run_with_threads_ready(platform_named(name), threads, run_job, &job); });
  if (job.error) std::rethrow_exception(job.error);
  return job.result;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  module.def("run", run);
  module.def("workspace_size", workspace_size);
  module.def("check_inputs", check_given);
  module.def("layout_fields", layout_fields);
  module.def("output_shape", output_shape);
  module.def("open_platform", open_platform);
  module.def("with_threads_ready", with_threads_ready);
  module.def("level_of", level_of);
  py::class_<Recording>(module, "Recording")
      .def(py::init())
      .def("record", record)
      .def("replay", replay)
      .def_property_readonly("can_replay", &Recording::can_replay);
}

}  // namespace python
}  // namespace opyard
