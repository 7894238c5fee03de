// Hopper's asynchronous matrix instructions, which a warpgroup of four warps issues together.
#pragma once

#include "platforms/nvidia/ptx_hopper.h"

namespace opyard::nvidia {

constexpr int kWarpgroupThreads = 4 * kWarpSize;

// wgmma reads rows of 128 bytes, in which row r keeps its 16-byte chunk c at c ^ r % 8. Each group
// of eight rows must be aligned to its size.
constexpr int kSwizzledRowBytes = 128, kSwizzleAlignment = 8 * kSwizzledRowBytes;

__device__ inline int swizzled_place(int row, int chunk) {
  return row * kSwizzledRowBytes + (chunk ^ (row % 8)) * 16;
}

// The shared memory that the launch asked for, which must have kSwizzleAlignment bytes to spare.
__device__ inline char* swizzle_aligned_shared() {
  extern __shared__ char unaligned[];
  return unaligned + (-shared_address(unaligned) & (kSwizzleAlignment - 1));
}

// Describes such rows. Adding 1 to the result moves it on by 16 bytes. A transposed operand that is
// wider than a row goes on `next_rows_bytes` further on.
__device__ inline uint64_t swizzled_rows(const void* rows, uint32_t next_rows_bytes = 16) {
  constexpr uint64_t kSwizzle128 = uint64_t{1} << 62;
  constexpr uint64_t kEightRows = uint64_t{kSwizzleAlignment >> 4} << 32;
  return kSwizzle128 | kEightRows | next_rows_bytes >> 4 << 16 |
         (shared_address(rows) & 0x3FFFF) >> 4;
}

__device__ inline void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void wgmma_commit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
template <int kPending>
__device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Stops the compiler from moving a register's use across a wgmma_begin or a wgmma_wait.
__device__ inline void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
__device__ inline void pin(uint32_t& value) { asm volatile("" : "+r"(value)::"memory"); }

constexpr int kMaxWgmmaN = 144;

#define OPYARD_D8 "%0, %1, %2, %3"
#define OPYARD_D16 OPYARD_D8 ", %4, %5, %6, %7"
#define OPYARD_D32 OPYARD_D16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define OPYARD_D48 OPYARD_D32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define OPYARD_D64 OPYARD_D48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define OPYARD_D80 OPYARD_D64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define OPYARD_D96 OPYARD_D80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define OPYARD_D112 OPYARD_D96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define OPYARD_D128 OPYARD_D112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define OPYARD_D144 OPYARD_D128 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define OPYARD_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define OPYARD_12(i) OPYARD_4(i), OPYARD_4(i + 4), OPYARD_4(i + 8)
#define OPYARD_SUMS \
  OPYARD_12(0), OPYARD_12(12), OPYARD_12(24), OPYARD_12(36), OPYARD_12(48), OPYARD_12(60)
#define OPYARD_FOR_TYPES(instruction, n)                                      \
  if constexpr (kN == n && std::is_same_v<T, Float16>) instruction(n, "f16"); \
  if constexpr (kN == n && std::is_same_v<T, BFloat16>) instruction(n, "bf16");

// Each warp of the four holds 16 rows of the sums, as for `mma`, with d[4i] to d[4i + 3] for
// columns 8i on. Those past kN / 2 cost no registers.
using WgmmaSums = float[kMaxWgmmaN / 2];

template <int kN>
__device__ void pin_sums(WgmmaSums& sums) {
#pragma unroll
  for (int i = 0; i < kN / 2; ++i) pin(sums[i]);
}

#define OPYARD_WGMMA(n, type)                                                          \
  asm volatile(                                                                        \
      "{ .reg .pred adds; setp.ne.b32 adds, %77, 0;\n"                                 \
      "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" OPYARD_D##n \
      "}, {%72, %73, %74, %75}, %76, adds, 1, 1, %78; }"                               \
      : OPYARD_SUMS                                                                    \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}), "n"(int{kTransposed}))
#define OPYARD_N(n) OPYARD_FOR_TYPES(OPYARD_WGMMA, n)

// d[64 x kN] += a[64 x 16] b[16 x kN]. The rows of `b` in memory are its columns, unless
// kTransposed. Unless it `adds`, the product replaces `d`.
template <class T, int kN, bool kTransposed = false>
__device__ void wgmma(WgmmaSums& d, const uint32_t (&a)[4], uint64_t b, bool adds = true) {
  static_assert(std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>);
  static_assert(kN == 8 || (0 < kN && kN <= kMaxWgmmaN && kN % 16 == 0));
  // clang-format off
  OPYARD_N(8) OPYARD_N(16) OPYARD_N(32) OPYARD_N(48) OPYARD_N(64) OPYARD_N(80)
  OPYARD_N(96) OPYARD_N(112) OPYARD_N(128) OPYARD_N(144)
  // clang-format on
}

#define OPYARD_WGMMA_SHARED(n, type)                                                   \
  asm volatile(                                                                        \
      "{ .reg .pred adds; setp.ne.b32 adds, %74, 0;\n"                                 \
      "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" OPYARD_D##n \
      "}, %72, %73, adds, 1, 1, 0, %75; }"                                             \
      : OPYARD_SUMS                                                                    \
      : "l"(a), "l"(b), "r"(int{adds}), "n"(int{kTransposed}))

// The same, with `a` in shared memory too.
template <class T, int kN, bool kTransposed = false>
__device__ void wgmma(WgmmaSums& d, uint64_t a, uint64_t b, bool adds = true) {
  static_assert(kN == 64 || kN == 128);
  OPYARD_FOR_TYPES(OPYARD_WGMMA_SHARED, 64)
  OPYARD_FOR_TYPES(OPYARD_WGMMA_SHARED, 128)
}

#define OPYARD_WGMMA_E4M3(n)                                                              \
  if constexpr (kN == n) {                                                                \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k32.f32.e4m3.e4m3 {" OPYARD_D##n \
                 "}, {%72, %73, %74, %75}, %76, %77, 1, 1;"                               \
                 : OPYARD_SUMS                                                            \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int{kAdds}));  \
  }

// The same for 32 channels of E4M3. Unless kAdds, the product replaces `d`. Its sums keep only
// about 14 bits, so they must soon be added to others in float32.
template <int kN, bool kAdds>
__device__ void wgmma_e4m3(WgmmaSums& d, const uint32_t (&a)[4], uint64_t b) {
  static_assert(0 < kN && kN <= 128 && kN % 16 == 0);
  // clang-format off
  OPYARD_WGMMA_E4M3(16) OPYARD_WGMMA_E4M3(32) OPYARD_WGMMA_E4M3(48) OPYARD_WGMMA_E4M3(64)
  OPYARD_WGMMA_E4M3(80) OPYARD_WGMMA_E4M3(96) OPYARD_WGMMA_E4M3(112) OPYARD_WGMMA_E4M3(128)
  // clang-format on
}

}  // namespace opyard::nvidia
