#include "opyard/catalog.h"

#include <cstring>

#include "bindings/c/entry.h"

namespace opyard::c {
namespace {

bool is_built(const Platform& platform) { return platform.available != nullptr; }
bool is_built(const FormatEntry& format) { return format.built; }
bool is_built(const Operator&) { return true; }  // the others are not in the table

template <class Entry>
const char* name_of_built(const List<Entry>& table, size_t index) {
  size_t count = 0;
  for (const Entry& entry : table) {
    if (is_built(entry) && count++ == index) return entry.name;
  }
  return nullptr;
}

const Operator& operator_named(const char* name) {
  for (const Operator& operator_ : kOperators) {
    if (strcmp(name, operator_.name) == 0) return operator_;
  }
  fail(OPYARD_UNSUPPORTED_ERROR, "operator_name: '%.100s' is not in this build, which has %s", name,
       join(kOperators, [](const Operator& operator_) { return operator_.name; }).c_str());
}

void find_slots(const char* operator_name, const char* platform_name, uint32_t* slots) {
  if (!operator_name) fail(OPYARD_ARGUMENT_ERROR, "operator_name: is required");
  if (!platform_name) fail(OPYARD_ARGUMENT_ERROR, "platform: is required");
  if (!slots) fail(OPYARD_ARGUMENT_ERROR, "slots: is required");
  const Operator& operator_ = operator_named(operator_name);
  const Platform& platform = platform_named(platform_name);
  const uint32_t active = is_built(platform) ? platform.available[operator_.number].slots : 0;
  *slots = active & ~(1u << kReferenceSlot);  // only Python can run the reference
}

}  // namespace
}  // namespace opyard::c

const char* opyard_version() { return OPYARD_VERSION; }

const char* opyard_platform_name(size_t index) {
  return opyard::c::name_of_built(opyard::kPlatforms, index);
}

const char* opyard_operator_name(size_t index) {
  return opyard::c::name_of_built(opyard::kOperators, index);
}

const char* opyard_format_name(size_t index) {
  return opyard::c::name_of_built(opyard::kFormats, index);
}

opyard_status opyard_slots(const char* operator_name, const char* platform, uint32_t* slots) {
  return opyard::c::guarded("slots",
                            [&] { opyard::c::find_slots(operator_name, platform, slots); });
}
