// Chooses the platform and the slot of a call, and finds the slot's kernel.
#pragma once

#include <optional>
#include <string_view>

#include "core/registry.h"

namespace opyard {

// Slots 1 to 15 hold the kernels that users register from Python, which the core knows nothing of.
constexpr int kLastUserSlot = 15;
constexpr bool is_user_slot(int slot) { return slot > kNativeSlot && slot <= kLastUserSlot; }

// The binding runs such a slot, once the core has checked the call.
constexpr bool runs_in_python(int slot) { return is_user_slot(slot) || slot == kReferenceSlot; }

struct Choice {
  const char* platform;  // null: the one that owns the tensors' device
  std::optional<int64_t> slot;
  // A caller with Python can match contracts afresh, and run the references.
  Matcher python = nullptr;
  // It also knows users' kernels. This throws unless the slot holds one.
  void (*require_user_kernel)(const Operator&, const Platform&, int slot) = nullptr;
};

const Platform& platform_named(std::string_view name);

const Platform& choose_platform(const Choice&, Device);
int choose_slot(const Choice&, const Operator&, const Platform&);

// Refuses a weight format that OPYARD_FORMATS left out.
void require_built_formats(const Operator&, const void* op);

// For a checked call and a compiled slot. Refuses what is past the slot's own limits.
const Kernel& find_kernel(const Operator&, const void* op, const Platform&, int slot, Matcher);

}  // namespace opyard
