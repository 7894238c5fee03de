// Chooses the platform and the slot of a call, and finds the slot's kernel.
#pragma once

#include <optional>
#include <string_view>

#include "core/registry.h"

namespace opyard {

struct Choice {
  const char* platform;  // null: the one that owns the tensors' device
  std::optional<int64_t> slot;
  // A caller with Python can match contracts afresh, and run the references.
  Matcher python = nullptr;
};

const Platform& platform_named(std::string_view name);

const Platform& choose_platform(const Choice&, Device);
int choose_slot(const Choice&, const Operator&, const Platform&);

// Refuses a weight format that OPYARD_FORMATS left out.
void require_built_formats(const Operator&, const void* op);

// For a checked call and any slot but the reference. Refuses what is past the slot's own limits.
const Kernel& find_kernel(const Operator&, const void* op, const Platform&, int slot, Matcher);

}  // namespace opyard
