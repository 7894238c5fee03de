// The questions of catalog.h, for C++. Include <opyard/opyard.hpp>.
#pragma once

#include <string>
#include <vector>

#include "opyard/base.hpp"
#include "opyard/catalog.h"

namespace opyard {
namespace detail {

inline std::vector<std::string> all_names(const char* (*name_at)(size_t)) {
  std::vector<std::string> names;
  while (const char* name = name_at(names.size())) names.push_back(name);
  return names;
}

}  // namespace detail

inline std::string version() { return opyard_version(); }

inline std::vector<std::string> platforms() { return detail::all_names(opyard_platform_name); }
inline std::vector<std::string> operators() { return detail::all_names(opyard_operator_name); }
inline std::vector<std::string> formats() { return detail::all_names(opyard_format_name); }

// The slots at which C++ can call the operator on the platform, lowest first.
inline std::vector<int> slots(const std::string& operator_name, const std::string& platform) {
  uint32_t bits = 0;
  detail::raise_unless_ok(opyard_slots(operator_name.c_str(), platform.c_str(), &bits));
  std::vector<int> numbers;
  for (int slot = 0; bits != 0; ++slot, bits >>= 1) {
    if (bits & 1) numbers.push_back(slot);
  }
  return numbers;
}

}  // namespace opyard
