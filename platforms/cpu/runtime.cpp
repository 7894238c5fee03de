// Chooses the best level that this CPU has, or the one that OPYARD_CPU_LEVEL names.
//
// A level is a set of features. Some features serve only int8 activations, so levels that differ
// in those alone share their other kernels.

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <vector>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "core/error.h"
#include "core/kernel.h"
#include "platforms/cpu/gemm/multiplier.h"
#include "platforms/cpu/team.h"

namespace opyard {

using FindInt8 = Int8Multipliers(Format, DType);

// clang-format off
namespace portable { extern const Kernel* const kernels[]; FindInt8 find_int8_multipliers; }
namespace avx2 { extern const Kernel* const kernels[]; FindInt8 find_int8_multipliers; }
namespace avx_vnni { FindInt8 find_int8_multipliers; }
namespace avx512 { extern const Kernel* const kernels[]; FindInt8 find_int8_multipliers; }
namespace avx512_vnni { FindInt8 find_int8_multipliers; }
namespace avx512_bf16 { extern const Kernel* const kernels[]; }
namespace dotprod { FindInt8 find_int8_multipliers; }
namespace i8mm { FindInt8 find_int8_multipliers; }
// clang-format on

namespace {

void launch(const Kernel& kernel, const void* op, const Context& context) {
  kernel.run(op, context);
}

struct Level {
  Level(const char* name, const Kernel* const* kernels, FindInt8* find_int8, bool usable)
      : backend{name, kernels, launch, Team::lead}, find_int8(find_int8), usable(usable) {}

  Backend backend;
  FindInt8* find_int8;
  bool usable;
};

// From the slowest to the fastest.
std::vector<Level> find_levels() {
  std::vector<Level> levels{{"portable", portable::kernels, portable::find_int8_multipliers, true}};
#if defined(__x86_64__)
  // Every CPU with AVX2 and FMA has F16C, and every one with AVX512-BF16 has AVX512-VNNI.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  const bool has_avx512_vnni = has_avx512 && __builtin_cpu_supports("avx512vnni");
  unsigned eax = 0, unused = 0;  // older compilers' __builtin_cpu_supports does not know AVX-VNNI
  const bool has_avx_vnni =
      has_avx2 && __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) && (eax & bit_AVXVNNI);
  levels.insert(
      levels.end(),
      {{"avx2", avx2::kernels, avx2::find_int8_multipliers, has_avx2},
       {"avx_vnni", avx2::kernels, avx_vnni::find_int8_multipliers, has_avx_vnni},
       {"avx512", avx512::kernels, avx512::find_int8_multipliers, has_avx512},
       {"avx512_vnni", avx512::kernels, avx512_vnni::find_int8_multipliers, has_avx512_vnni},
       {"avx512_bf16", avx512_bf16::kernels, avx512_vnni::find_int8_multipliers,
        has_avx512_vnni && __builtin_cpu_supports("avx512bf16")}});
#elif defined(__aarch64__)
  // Every such CPU has NEON, which the portable level uses.
  const bool has_dotprod = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
  const bool has_i8mm = has_dotprod && (getauxval(AT_HWCAP2) & HWCAP2_I8MM);
  levels.insert(levels.end(),
                {{"dotprod", portable::kernels, dotprod::find_int8_multipliers, has_dotprod},
                 {"i8mm", portable::kernels, i8mm::find_int8_multipliers, has_i8mm}});
#endif
  return levels;
}

const Level& choose_level() {
  static const std::vector<Level> levels = find_levels();
  const char* const wanted = getenv("OPYARD_CPU_LEVEL");
  if (!wanted || !*wanted) {
    return *std::find_if(levels.rbegin(), levels.rend(),
                         [](const Level& level) { return level.usable; });
  }
  for (const Level& level : levels) {
    if (strcmp(wanted, level.backend.variant) != 0) continue;
    if (level.usable) return level;
    fail(OPYARD_UNSUPPORTED_ERROR, "OPYARD_CPU_LEVEL: this CPU lacks %s", wanted);
  }
  fail(OPYARD_UNSUPPORTED_ERROR, "OPYARD_CPU_LEVEL: '%s' is not one of %s", wanted,
       join(levels, [](const Level& level) { return level.backend.variant; }).c_str());
}

std::atomic<const Level*> chosen_level;

}  // namespace

Int8Multipliers int8_multipliers(Format format, DType half) {
  return chosen_level.load()->find_int8(format, half);
}

}  // namespace opyard

const opyard::Backend* opyard_open_platform() {
  const opyard::Level& level = opyard::choose_level();
  opyard::chosen_level = &level;
  return &level.backend;
}
