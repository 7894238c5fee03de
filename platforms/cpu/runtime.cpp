// Chooses the best level that this CPU has, or the one that OPYARD_CPU_LEVEL names.
//
// A level is a set of features. Some features serve only the quantised GEMMs' main loops, so levels
// that differ in those alone share their kernels.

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

using Kernels = const Kernel* const[];
using FindHalf = HalfMultipliers(Format, DType);
using FindInt8 = Int8Multipliers(Format, DType);

// What each namespace may have. The main loops are weak, since a pruned build may need none.
#define OPYARD_DECLARE_LEVEL(level)                     \
  namespace level {                                     \
  extern Kernels kernels;                               \
  __attribute__((weak)) FindHalf find_half_multipliers; \
  __attribute__((weak)) FindInt8 find_int8_multipliers; \
  }

OPYARD_DECLARE_LEVEL(portable)
OPYARD_DECLARE_LEVEL(avx2)
OPYARD_DECLARE_LEVEL(avx_vnni)
OPYARD_DECLARE_LEVEL(avx512)
OPYARD_DECLARE_LEVEL(avx512_vnni)
OPYARD_DECLARE_LEVEL(avx512_bf16)
OPYARD_DECLARE_LEVEL(dotprod)
OPYARD_DECLARE_LEVEL(i8mm)

namespace {

void launch(const Kernel& kernel, const void* op, const Context& context) {
  kernel.run(op, context);
}

struct Level {
  Level(const char* name, const Kernel* const* kernels, FindHalf* find_half, FindInt8* find_int8,
        bool usable)
      : backend{name, kernels, launch, Team::lead},
        find_half(find_half),
        find_int8(find_int8),
        usable(usable) {}

  Backend backend;
  FindHalf* find_half;
  FindInt8* find_int8;
  bool usable;
};

// From the slowest to the fastest.
std::vector<Level> find_levels() {
  std::vector<Level> levels{{"portable", portable::kernels, portable::find_half_multipliers,
                             portable::find_int8_multipliers, true}};
#if defined(__x86_64__)
  // Every CPU with AVX2 and FMA has F16C, and every one with AVX512-BF16 has AVX512-VNNI.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  const bool has_avx512_vnni = has_avx512 && __builtin_cpu_supports("avx512vnni");
  unsigned eax = 0, unused = 0;  // older compilers' __builtin_cpu_supports does not know AVX-VNNI
  const bool has_avx_vnni =
      has_avx2 && __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) && (eax & bit_AVXVNNI);
  levels.insert(levels.end(), {{"avx2", avx2::kernels, avx2::find_half_multipliers,
                                avx2::find_int8_multipliers, has_avx2},
                               {"avx_vnni", avx2::kernels, avx2::find_half_multipliers,
                                avx_vnni::find_int8_multipliers, has_avx_vnni},
                               {"avx512", avx512::kernels, avx512::find_half_multipliers,
                                avx512::find_int8_multipliers, has_avx512},
                               {"avx512_vnni", avx512::kernels, avx512::find_half_multipliers,
                                avx512_vnni::find_int8_multipliers, has_avx512_vnni},
                               {"avx512_bf16", avx512::kernels, avx512_bf16::find_half_multipliers,
                                avx512_vnni::find_int8_multipliers,
                                has_avx512_vnni && __builtin_cpu_supports("avx512bf16")}});
#elif defined(__aarch64__)
  // Every such CPU has NEON, which the portable level uses.
  const bool has_dotprod = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
  const bool has_i8mm = has_dotprod && (getauxval(AT_HWCAP2) & HWCAP2_I8MM);
  levels.insert(levels.end(), {{"dotprod", portable::kernels, portable::find_half_multipliers,
                                dotprod::find_int8_multipliers, has_dotprod},
                               {"i8mm", portable::kernels, portable::find_half_multipliers,
                                i8mm::find_int8_multipliers, has_i8mm}});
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

HalfMultipliers half_multipliers(Format format, DType half) {
  return chosen_level.load()->find_half(format, half);
}

Int8Multipliers int8_multipliers(Format format, DType half) {
  return chosen_level.load()->find_int8(format, half);
}

}  // namespace opyard

const opyard::Backend* opyard_open_platform() {
  const opyard::Level& level = opyard::choose_level();
  opyard::chosen_level = &level;
  return &level.backend;
}
