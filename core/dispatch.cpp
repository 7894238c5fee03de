#include "core/dispatch.h"

#include <algorithm>
#include <cinttypes>
#include <vector>

#include "core/loader.h"

namespace opyard {
namespace {

[[noreturn]] void refuse_unbuilt(const std::vector<const Platform*>& platforms) {
  const auto name = [](const Platform* platform) { return platform->name; };
  const auto option = [](const Platform* platform) {
    return platform->option + std::string("=ON");
  };
  fail(OPYARD_UNSUPPORTED_ERROR, "platform %s is not in this build; build with %s",
       join(platforms, name, " or ").c_str(), join(platforms, option, " or ").c_str());
}

// Several vendors share a DLPack device type. If more than one of them was built, the owner is the
// one that finds a device on this machine.
const Platform& owner_of(Device device) {
  const Platform* owner = nullptr;
  int built = 0;
  for (const Platform& platform : kPlatforms) {
    if (platform.device_type == device.type && platform.available) owner = &platform, ++built;
  }
  if (built == 1) return *owner;

  std::vector<const Platform*> sharing, present;
  for (const Platform& platform : kPlatforms) {
    if (platform.device_type != device.type || (built && !platform.available)) continue;
    sharing.push_back(&platform);
    if (built && is_present(platform)) present.push_back(&platform);
  }
  if (present.size() == 1) return *present[0];
  if (sharing.empty()) {
    fail(OPYARD_UNSUPPORTED_ERROR, "no platform serves DLPack device type %d", device.type);
  }
  if (!built) refuse_unbuilt(sharing);
  const auto name = [](const Platform* platform) { return platform->name; };
  if (present.empty()) {
    fail(OPYARD_DEVICE_ERROR, "none of %s finds a device; name one as the platform to see why",
         join(sharing, name).c_str());
  }
  fail(OPYARD_ARGUMENT_ERROR, "platform: is required, since the tensors may belong to %s",
       join(present, name, " or ").c_str());
}

// Runs `check`. The call is valid by now, so a failure is reported as a limit of this slot.
template <class Check>
void check_limits(const Availability& available, int slot, Check check) try {
  check();
} catch (const Failure& failure) {
  const char* hint = "";
  if (slot != kNativeSlot && available.has(kNativeSlot) && !available.check_limits) {
    hint = "; slot 0 can";
  } else if (available.has(kReferenceSlot)) {
    hint = "; slot 31 can";
  }
  fail(OPYARD_UNSUPPORTED_ERROR, "%s (slot %d cannot serve this call%s)", failure.message.c_str(),
       slot, hint);
}

// A kernel that was written before an argument was added would ignore it.
void require_known_arguments(const Operator& operator_, const void* op, const Kernel& kernel) {
  if (!operator_.later_argument) return;
  if (const char* name = operator_.later_argument(op, kernel.revision)) {
    fail(OPYARD_UNSUPPORTED_ERROR, "%s: this kernel serves only its default", name);
  }
}

}  // namespace

const Platform& platform_named(std::string_view name) {
  for (const Platform& platform : kPlatforms) {
    if (name == platform.name) return platform;
  }
  fail(OPYARD_ARGUMENT_ERROR, "platform: '%.*s' is not one of %s", int(name.size()), name.data(),
       join(kPlatforms, [](const Platform& platform) { return platform.name; }).c_str());
}

const Platform& choose_platform(const Choice& choice, Device device) {
  const char* const name = choice.platform;
  if (!name) return owner_of(device);
  const Platform& named = platform_named(name);
  if (!named.available) refuse_unbuilt({&named});
  if (named.device_type != device.type) {
    fail(OPYARD_ARGUMENT_ERROR, "platform: %s does not own the tensors' device", name);
  }
  return named;
}

int choose_slot(const Choice& choice, const Operator& operator_, const Platform& platform) {
  const Availability& available = platform.available[operator_.number];
  if (choice.slot && (*choice.slot < 0 || *choice.slot > kReferenceSlot)) {
    fail(OPYARD_ARGUMENT_ERROR, "slot: must be 0 to %d, got %" PRId64, kReferenceSlot,
         *choice.slot);
  }
  if (choice.slot && is_user_slot(*choice.slot)) {
    const int slot = *choice.slot;
    if (!choice.require_user_kernel) {
      fail(OPYARD_UNSUPPORTED_ERROR, "slot: %d is for users' kernels, which only Python can call",
           slot);
    }
    choice.require_user_kernel(operator_, platform, slot);
    return slot;
  }
  if (!available.slots) {
    fail(OPYARD_UNSUPPORTED_ERROR, "has no slot on %s: %s", platform.name, available.hint);
  }
  const int slot = choice.slot.value_or(__builtin_ctz(available.slots));
  if (slot == kReferenceSlot && !choice.python) {
    fail(OPYARD_UNSUPPORTED_ERROR, "slot: %d runs in PyTorch, for Python callers only", slot);
  }
  if (available.has(slot)) return slot;

  const char* hint = slot == kNativeSlot      ? "; OPYARD_OPS must select it"
                     : slot == kReferenceSlot ? "; it needs WITH_TORCH=ON and a place in OPYARD_OPS"
                                              : "; it needs WITH_LINKED=ON and a contract";
  fail(OPYARD_UNSUPPORTED_ERROR, "slot: %d is not active on %s, which has %s%s", slot,
       platform.name, slot_list(available.slots).c_str(), hint);
}

void require_built_formats(const Operator& operator_, const void* op) {
  for (FormatSet used = operator_.formats ? operator_.formats(op) : 0; used; used &= used - 1) {
    const FormatEntry& format = kFormats[__builtin_ctzll(used)];
    if (format.built) continue;
    fail(OPYARD_UNSUPPORTED_ERROR, "format %s is not in this build; add it to OPYARD_FORMATS",
         format.name);
  }
}

const Kernel& find_kernel(const Operator& operator_, const void* op, const Platform& platform,
                          int slot, Matcher matcher) {
  const Availability& available = platform.available[operator_.number];
  const Kernel* kernel = nullptr;
  if (slot == kNativeSlot) {
    check_limits(available, slot, [&] {
      const FormatSet lacking = operator_.formats ? operator_.formats(op) & ~platform.formats : 0;
      if (lacking) {
        fail(OPYARD_UNSUPPORTED_ERROR, "%s has no decoder for format %s", platform.name,
             kFormats[__builtin_ctzll(lacking)].name);
      }
      if (available.check_limits) available.check_limits(op);
    });
    kernel = backend_of(platform).kernels[operator_.number];
  } else {
    check_limits(available, slot, [&] {
      const auto is_chosen = [&](const Link& link) { return link.slot == slot; };
      const LinkedKernel& linked =
          std::find_if(available.links.begin(), available.links.end(), is_chosen)->open(matcher);
      linked.check_limits(op);
      kernel = &linked.kernel;
    });
  }
  check_limits(available, slot, [&] { require_known_arguments(operator_, op, *kernel); });
  return *kernel;
}

}  // namespace opyard
