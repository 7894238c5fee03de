#include "bindings/pybind/arguments.h"

#include <cstring>

#include "core/call.h"
#include "core/view.h"

namespace opyard::python {
namespace {

[[noreturn]] void wrong_type(const char* name, const char* expected, py::handle value) {
  PyErr_Clear();
  fail(OPYARD_ARGUMENT_ERROR, "%s: expected %s, got %s", name, expected,
       Py_TYPE(value.ptr())->tp_name);
}

[[noreturn]] void unreadable(const char* name, const py::error_already_set& error) {
  const std::string reason = py::str(error.value());
  fail(OPYARD_ARGUMENT_ERROR, "%s: cannot be read through DLPack: %s", name,
       reason.substr(0, reason.find('\n')).c_str());
}

double to_real(const char* name, py::handle value) {
  const double real = PyFloat_AsDouble(value.ptr());
  if (PyErr_Occurred() || PyBool_Check(value.ptr())) wrong_type(name, "a number", value);
  return real;
}

bool to_flag(const char* name, py::handle value) {
  py::detail::make_caster<bool> flag;
  if (!flag.load(value, /*convert=*/false)) wrong_type(name, "True or False", value);
  return flag;
}

const char* to_text(const char* name, py::handle value) {
  Py_ssize_t size = 0;
  const char* text =
      PyUnicode_Check(value.ptr()) ? PyUnicode_AsUTF8AndSize(value.ptr(), &size) : nullptr;
  if (!text || strlen(text) != size_t(size)) wrong_type(name, "a name", value);
  return text;
}

bool is_true(py::handle method, py::handle self) {
  const auto answer =
      py::reinterpret_steal<py::object>(PyObject_CallOneArg(method.ptr(), self.ptr()));
  if (!answer) throw py::error_already_set();
  return answer.ptr() == Py_True;
}

struct ArrayType {
  py::handle type;
  const DLPackExchangeAPI* api;  // reads a tensor 50 times as fast as __dlpack__; may be null
  py::handle is_neg;             // torch's test for a sign that is not yet in memory; may be null
};

// Null unless the type has a table that we can use. torch has had one since 2.10.
const DLPackExchangeAPI* exchange_api_of(py::handle type) {
  const py::object table = py::getattr(type, "__dlpack_c_exchange_api__", py::none());
  if (!PyCapsule_IsValid(table.ptr(), "dlpack_exchange_api")) return nullptr;
  const auto* api = table.cast<py::capsule>().get_pointer<DLPackExchangeAPI>();
  if (api->header.version.major != DLPACK_MAJOR_VERSION) return nullptr;
  return api->dltensor_from_py_object_no_sync ? api : nullptr;
}

// The GIL guards the list. Its references are never dropped, so no address is used twice.
ArrayType array_type_of(py::handle array) {
  static std::vector<ArrayType> seen;
  const py::handle type = py::type::handle_of(array);
  for (const ArrayType& known : seen) {
    if (known.type.is(type)) return known;
  }
  const DLPackExchangeAPI* const api = exchange_api_of(type);
  const py::handle is_neg = py::getattr(type, "is_neg", py::handle()).release();
  if (!api && !is_neg) return {};
  return seen.emplace_back(ArrayType{type.inc_ref(), api, is_neg});
}

bool has_built_platform(Device device) {
  for (const Platform& platform : kPlatforms) {
    if (platform.available && platform.device_type == device.type) return true;
  }
  return false;
}

}  // namespace

py::object frameworks(const char* function) {
  return py::module_::import("opyard._runtime.frameworks").attr(function);
}

int64_t to_integer(const char* name, py::handle value) {
  if (PyBool_Check(value.ptr())) wrong_type(name, "an integer", value);
  int overflow = 0;
  const int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (PyErr_Occurred()) wrong_type(name, "an integer", value);
  if (overflow) fail(OPYARD_ARGUMENT_ERROR, "%s: does not fit in 64 bits", name);
  return integer;
}

Arguments::Arguments(const Operator& operator_, const py::tuple& values, py::handle stream)
    : op_(operator_.create(storage_)), stream_(stream) {
  const Parameter* parameter = operator_.parameters.begin();
  for (const py::handle value : values) {
    const Parameter& p = *parameter++;
    if (value.is_none() && (p.optional || p.is_tensor())) continue;
    switch (p.kind) {
      case Kind::input:
      case Kind::update:
      case Kind::output:
        borrow_array(p.name, value, p.is_written(), p.in<Tensor>(op_));
        break;
      case Kind::integer:
        p.in<int64_t>(op_) = to_integer(p.name, value);
        break;
      case Kind::real:
        if (p.optional) {
          p.in<OptionalReal>(op_) = {true, to_real(p.name, value)};
        } else {
          p.in<double>(op_) = to_real(p.name, value);
        }
        break;
      case Kind::flag:
        p.in<bool>(op_) = to_flag(p.name, value);
        break;
      case Kind::choice:
        set_choice(p, op_, to_text(p.name, value));
        break;
      case Kind::layout:
        p.in<Layout>(op_) = from_token(p.name, to_integer(p.name, value));
        break;
    }
  }
}

void Arguments::borrow_array(const char* name, py::handle array, bool written, Tensor& view) try {
  const ArrayType type = array_type_of(array);
  DLTensor tensor;
  if (!type.api) {
    tensor = *export_array(name, array, written);
  } else if (type.api->dltensor_from_py_object_no_sync(array.ptr(), &tensor)) {
    throw py::error_already_set();
  } else {
    framework_ = type.api;
  }
  borrow(name, &tensor, view);
  elements_ += view.count();
  if (!has_built_platform(view.device)) {
    view.device.type = frameworks("device_code")(array, view.device.type).cast<int>();
    framework_ = nullptr;  // its table would not know the device by our code
  }

  // Asking is slow. Only the parts of a complex tensor come to be negated views, and their stride
  // of 2 gets an output refused anyway, unless its rows hold one element.
  const bool suspect =
      tensor.dtype.code == kDLFloat && (!written || (view.rank && view.shape[view.rank - 1] == 1));
  if (suspect && type.is_neg && is_true(type.is_neg, array)) {
    fail(OPYARD_ARGUMENT_ERROR, "%s: is a lazily negated view; call resolve_neg()", name);
  }
} catch (const py::error_already_set& error) {
  unreadable(name, error);
}

const DLTensor* Arguments::export_array(const char* name, py::handle array, bool written) {
  if (!py::hasattr(array, "__dlpack__")) wrong_type(name, "a tensor", array);
  PyObject* capsule = capsules_.emplace_back(frameworks("export")(array, stream_)).ptr();
  if (PyCapsule_IsValid(capsule, "dltensor")) {
    return &static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"))->dl_tensor;
  }
  const auto* managed =
      static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
  if (!managed) throw py::error_already_set();
  // In another major version, the other fields may lie elsewhere.
  if (managed->version.major != DLPACK_MAJOR_VERSION) {
    fail(OPYARD_ARGUMENT_ERROR, "%s: comes in DLPack %u, but this build reads DLPack %d", name,
         managed->version.major, DLPACK_MAJOR_VERSION);
  }
  if (written && managed->flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)) {
    fail(OPYARD_ARGUMENT_ERROR, "%s: is read-only", name);
  }
  return &managed->dl_tensor;
}

std::optional<void*> Arguments::current_stream(Device device) const {
  void* stream = nullptr;
  if (device.type == kDLCPU) return stream;
  // For a plug-in's device, torch answers null whichever stream is current.
  if (!framework_ || device.type == kDLExtDev) return std::nullopt;
  if (framework_->current_work_stream(DLDeviceType(device.type), device.index, &stream)) {
    throw py::error_already_set();
  }
  return stream;
}

void* Arguments::allocate(Device device, size_t bytes) {
  if (!framework_ || device.type == kDLExtDev) return nullptr;
  int64_t size = bytes;
  DLTensor wanted{
      nullptr, {DLDeviceType(device.type), device.index}, 1, {kDLUInt, 8, 1}, &size, nullptr, 0};
  DLManagedTensorVersioned* made = nullptr;
  const auto ignore_error = [](void*, const char*, const char*) {};
  if (framework_->managed_tensor_allocator(&wanted, &made, nullptr, ignore_error)) return nullptr;
  allocated_.reset(made);
  return static_cast<char*>(made->dl_tensor.data) + made->dl_tensor.byte_offset;
}

}  // namespace opyard::python
