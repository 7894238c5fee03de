#include "core/call.h"

#include <pthread.h>

#include <algorithm>
#include <cinttypes>
#include <cstring>

#include "core/checks.h"
#include "core/loader.h"
#include "core/overlap.h"
#include "core/trace.h"

namespace opyard {
namespace {

constexpr int64_t kMaxBatchTried = 1 << 20;

// The handler is set at load time, since a fork may come before a platform's first use.
bool forked = false;
[[maybe_unused]] const int kForkWatch = pthread_atfork(nullptr, nullptr, [] { forked = true; });

void require_present(const Parameter& parameter, void* op) {
  if (parameter.optional || parameter.in<Tensor>(op).present) return;
  fail(OPYARD_ARGUMENT_ERROR, "%s: is required", parameter.name);
}

void require_device(const char* name, Device actual, const char* like, Device expected) {
  if (actual.type == expected.type && actual.index == expected.index) return;
  const auto text = [](Device device) {
    std::string kind = "DLPack device " + std::to_string(device.type);
    for (const Platform& platform : kPlatforms) {
      if (platform.device_type == device.type && platform.available) kind = platform.name;
    }
    return kind + ":" + std::to_string(device.index);
  };
  fail(OPYARD_ARGUMENT_ERROR, "%s: is on %s, but %s is on %s", name, text(actual).c_str(), like,
       text(expected).c_str());
}

// An operator's first argument is a tensor that it requires.
Device common_device(const Operator& operator_, void* op) {
  const Parameter& first = operator_.parameters[0];
  const Device device = first.in<Tensor>(op).device;
  for (const Parameter& parameter : operator_.parameters) {
    if (!parameter.is_tensor()) continue;
    require_present(parameter, op);
    const Tensor& tensor = parameter.in<Tensor>(op);
    if (tensor.present) require_device(parameter.name, tensor.device, first.name, device);
  }
  return device;
}

// Packed bytes mean something only to the platform and the slot that wrote them.
void require_own_layout(const char* name, const Layout& layout, const Platform& platform,
                        int slot) {
  const Platform& packer = kPlatforms[layout.platform];
  if (&packer == &platform && layout.slot == slot) return;
  fail(OPYARD_ARGUMENT_ERROR,
       "%s: the weights were packed for %s, slot %d, but this call is for %s, slot %d", name,
       packer.name, layout.slot, platform.name, slot);
}

// `written` shares memory with no argument but itself, and those that it may replace in place.
void require_apart(const char* name, const Tensor& written, uint64_t in_place_of,
                   const Operator& operator_, void* op) {
  if (overlaps_itself(written)) {
    fail(OPYARD_ARGUMENT_ERROR, "%s: its strides make its own elements overlap", name);
  }
  for (const Parameter& parameter : operator_.parameters) {
    if (!parameter.is_tensor()) continue;
    const Tensor& other = parameter.in<Tensor>(op);
    if (&other == &written || !other.present || !overlap(written, other)) continue;
    const bool may_be_it = in_place_of >> (&parameter - operator_.parameters.begin()) & 1;
    if (may_be_it && same_view(written, other)) continue;
    fail(OPYARD_ARGUMENT_ERROR, "%s: overlaps %s in memory", name, parameter.name);
  }
}

}  // namespace

void set_choice(const Parameter& parameter, void* op, const char* text) {
  if (!text && parameter.optional) return;
  if (!text) fail(OPYARD_ARGUMENT_ERROR, "%s: is required", parameter.name);
  for (int32_t number = 0; number < int32_t(parameter.choices.size); ++number) {
    if (strcmp(text, parameter.choices[number]) != 0) continue;
    memcpy(&parameter.in<char>(op), &number, sizeof number);  // each enum is a type of its own
    return;
  }
  fail(OPYARD_ARGUMENT_ERROR, "%s: '%s' is not one of %s", parameter.name, text,
       join(parameter.choices, [](const char* choice) { return choice; }).c_str());
}

void check_inputs(const Operator& operator_, void* op) {
  for (const Parameter& parameter : operator_.parameters) {
    if (parameter.is_tensor() && parameter.kind != Kind::output) require_present(parameter, op);
  }
  operator_.check_inputs(op);
}

const Tensor& infer_output(const Operator& operator_, void* op) {
  check_inputs(operator_, op);
  operator_.infer(op);
  trace(operator_, 0);
  const auto is_output = [](const Parameter& parameter) { return parameter.kind == Kind::output; };
  return std::find_if(operator_.parameters.begin(), operator_.parameters.end(), is_output)
      ->in<Tensor>(op);
}

void run_with_threads_ready(const Platform& platform, int threads, void (*body)(void*),
                            void* argument) {
  const auto with_threads_ready = backend_of(platform).with_threads_ready;
  if (forked || !with_threads_ready) return body(argument);
  with_threads_ready(threads, body, argument);
}

Call::Call(const Operator& operator_, void* op, const Choice& choice)
    : operator_(operator_),
      op_(op),
      device_(common_device(operator_, op)),
      platform_(&choose_platform(choice, device_)),
      slot_(choose_slot(choice, operator_, *platform_)) {
  operator_.check_inputs(op);
  operator_.check_outputs(op);
  for (const Parameter& parameter : operator_.parameters) {
    if (parameter.kind == Kind::layout) {
      require_own_layout(parameter.name, parameter.in<Layout>(op), *platform_, slot_);
    } else if (parameter.is_written() && parameter.in<Tensor>(op).present) {
      require_apart(parameter.name, parameter.in<Tensor>(op), parameter.in_place_of, operator_, op);
    }
  }
  require_built_formats(operator_, op);
  // A user's kernel needs only the operator's checks from a build.
  trace(operator_, is_user_slot(slot_) ? 0 : 1u << slot_);
  if (runs_in_python(slot_)) return;
  kernel_ = &find_kernel(operator_, op, *platform_, slot_, choice.python);
  if (slot_ == kNativeSlot) backend_ = &backend_of(*platform_);
  workspace_size_ = kernel_->workspace_size(op);
}

// Every batch size is tried. A small one may need more than a large one, as with split-K on a GPU.
size_t Call::max_workspace_size() const {
  if (!kernel_ || !operator_.resize) return workspace_size_;
  OperatorStorage storage;
  memcpy(&storage, op_, operator_.size);
  const int64_t batch = operator_.resize(&storage, 0);
  if (batch > kMaxBatchTried) {
    fail(OPYARD_ARGUMENT_ERROR,
         "the batch is %" PRId64 ", but the largest workspace is found only up to %" PRId64, batch,
         kMaxBatchTried);
  }
  size_t most = workspace_size_;
  for (int64_t size = 0; size < batch; ++size) {
    operator_.resize(&storage, size);
    most = std::max(most, kernel_->workspace_size(&storage));
  }
  return most;
}

int64_t Call::layout_token() const {
  Layout layout = operator_.result_layout(op_);
  layout.platform = platform_ - kPlatforms.begin();
  layout.slot = slot_;
  return to_token(layout);
}

void Call::check_workspace(const Tensor& workspace) const {
  require_device("workspace", workspace.device, operator_.parameters[0].name, device_);
  check::contiguous("workspace", workspace);
  const size_t size = workspace.count() * workspace.item_size();
  if (size < workspace_size_) {
    fail(OPYARD_ARGUMENT_ERROR, "workspace: needs %zu bytes, got %zu", workspace_size_, size);
  }
  require_apart("workspace", workspace, /*in_place_of=*/0, operator_, op_);
}

void Call::run(void* stream, void* workspace) const {
  const Context context{device_, stream, workspace, forked};
  if (backend_) {
    backend_->launch(*kernel_, op_, context);
  } else {
    kernel_->run(op_, context);
  }
}

}  // namespace opyard
