// Chooses the best instruction set that this CPU has, or the one that OPYARD_CPU_LEVEL names.

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "core/error.h"
#include "core/kernel.h"

namespace opyard {

// clang-format off
namespace portable { extern const Kernel* const kernels[]; }
namespace avx2 { extern const Kernel* const kernels[]; }
namespace avx512 { extern const Kernel* const kernels[]; }
namespace avx512_bf16 { extern const Kernel* const kernels[]; }
// clang-format on

namespace {

void launch(const Kernel& kernel, const void* op, const Context& context) {
  kernel.run(op, context);
}

struct Level {
  Backend backend;
  bool usable;
};

std::vector<Level> find_levels() {
  std::vector<Level> levels{{{"portable", portable::kernels, launch}, true}};
#ifdef __x86_64__
  // Each level builds on the one before. Every CPU with AVX2 and FMA has F16C.
  const auto add = [&](const char* name, const Kernel* const* kernels, bool usable) {
    levels.push_back({{name, kernels, launch}, usable && levels.back().usable});
  };
  add("avx2", avx2::kernels, __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
  add("avx512", avx512::kernels,
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
          __builtin_cpu_supports("avx512vl"));
  add("avx512_bf16", avx512_bf16::kernels, __builtin_cpu_supports("avx512bf16"));
#endif
  return levels;
}

const Backend* choose_level() {
  static const std::vector<Level> levels = find_levels();
  const char* const wanted = getenv("OPYARD_CPU_LEVEL");
  if (!wanted || !*wanted) {
    const auto is_usable = [](const Level& level) { return level.usable; };
    return &std::find_if(levels.rbegin(), levels.rend(), is_usable)->backend;
  }
  for (const Level& level : levels) {
    if (strcmp(wanted, level.backend.variant) != 0) continue;
    if (level.usable) return &level.backend;
    fail(OPYARD_UNSUPPORTED_ERROR, "OPYARD_CPU_LEVEL: this CPU lacks %s", wanted);
  }
  fail(OPYARD_UNSUPPORTED_ERROR, "OPYARD_CPU_LEVEL: '%s' is not one of %s", wanted,
       join(levels, [](const Level& level) { return level.backend.variant; }).c_str());
}

}  // namespace
}  // namespace opyard

const opyard::Backend* opyard_open_platform() { return opyard::choose_level(); }
