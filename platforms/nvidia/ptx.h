// The PTX instructions that every GPU from sm_80 has.
#pragma once

#include "platforms/nvidia/vendor.h"

namespace opyard::nvidia {

__device__ inline int lane() { return threadIdx.x % kWarpSize; }

// Tells the compiler that all the lanes agree, so that it can use uniform registers.
__device__ inline int uniform(int value) { return __shfl_sync(~0u, value, 0); }
__device__ inline int uniform_warp() { return uniform(threadIdx.x / kWarpSize); }

__device__ inline uint32_t shared_address(const void* at) { return __cvta_generic_to_shared(at); }

// The shared memory that the launch asked for.
template <class Shared>
__device__ Shared& dynamic_shared() {
  extern __shared__ uint4 dynamic_shared_memory[];
  return *reinterpret_cast<Shared*>(dynamic_shared_memory);
}

// One predicated store of 2 to 16 bytes.
template <class T>
__device__ void store_if(bool wanted, void* to, const T& value) {
  static_assert(sizeof value == 2 || sizeof value == 4 || sizeof value == 8 || sizeof value == 16);
  uint32_t w[4] = {};
  memcpy(w, &value, sizeof value);
#define OPYARD_STORE(size, operands)                                                         \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global." size " [%1], " operands \
               "; }" ::"r"(int{wanted}),                                                     \
               "l"(to), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]))
  if constexpr (sizeof value == 2) OPYARD_STORE("b16", "%2");
  if constexpr (sizeof value == 4) OPYARD_STORE("b32", "%2");
  if constexpr (sizeof value == 8) OPYARD_STORE("v2.b32", "{%2, %3}");
  if constexpr (sizeof value == 16) OPYARD_STORE("v4.b32", "{%2, %3, %4, %5}");
#undef OPYARD_STORE
}

// How soon what is loaded should leave L2.
constexpr uint64_t kEvictFirst = 0x12F0000000000000, kEvictNormally = 0x1000000000000000;

// 16 bytes that no thread will want again. L2 fetches the kFetched bytes around them.
template <int kFetched>
__device__ uint4 load_once(const void* from) {
  static_assert(kFetched == 128 || kFetched == 256);
  uint4 v;
#define OPYARD_LOAD(bytes)                                            \
  asm volatile("ld.global.L1::no_allocate.L2::cache_hint.L2::" #bytes \
               "B.v4.b32 {%0, %1, %2, %3}, [%4], %5;"                 \
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)           \
               : "l"(from), "l"(kEvictFirst)                          \
               : "memory")
  if constexpr (kFetched == 128) OPYARD_LOAD(128);
  if constexpr (kFetched == 256) OPYARD_LOAD(256);
#undef OPYARD_LOAD
  return v;
}

// 16 bytes that no thread of the block will want again, or zeros if they are not wanted.
__device__ inline uint4 load_once_or_zero(const void* from, bool wanted,
                                          uint64_t policy = kEvictFirst) {
  uint4 v{};
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %5, 0;\n"
      "@p ld.global.L1::no_allocate.L2::cache_hint.v4.b32 {%0, %1, %2, %3}, [%4], %6; }"
      : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)
      : "l"(from), "r"(int{wanted}), "l"(policy)
      : "memory");
  return v;
}

// A load of one or two bytes that the compiler may not put off until its use.
template <class T>
__device__ uint32_t load_here(const T* from) {
  static_assert(sizeof(T) <= 2);
  uint32_t value;
  if constexpr (sizeof(T) == 1)
    asm volatile("ld.global.u8 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
  if constexpr (sizeof(T) == 2)
    asm volatile("ld.global.u16 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
  return value;
}

constexpr int kLineBytes = 128;

// Within a few units in the last place, and 0 in place of a subnormal result.
__device__ inline float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Good to a few float32 ulps.
__device__ inline float quick_sigmoid(float x) {
  x *= -1.44269504f;
  asm("ex2.approx.ftz.f32 %0, %0; add.f32 %0, %0, 1.0; rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Lane i names the 16 bytes of row i % 8 of matrix i / 8, and gets word i % 4 of each row i / 4.
__device__ inline void load_matrices(uint32_t (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

// The same, but each matrix is transposed as it is loaded.
__device__ inline void load_transposed_matrices(uint32_t (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

// Two numbers rounded to T, with the first in the low half.
template <class T>
__device__ uint32_t round_pair(float first, float second) {
  uint32_t pair;
  if constexpr (std::is_same_v<T, Float16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}

// (bits & mask) | set, in one instruction where the compiler would spend two.
__device__ inline uint32_t mask_and_set(uint32_t bits, uint32_t mask, uint32_t set) {
  asm("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(bits) : "r"(mask), "r"(set));
  return bits;
}

// Two of a word's bytes, each widened to 16 bits with its sign.
__device__ inline uint32_t widen_bytes(uint32_t word, int low_byte, int high_byte) {
  constexpr uint32_t kSignsOnly = 0x8080;
  const uint32_t choice = (low_byte * 0x11 + high_byte * 0x1100) | kSignsOnly;
  asm("prmt.b32 %0, %0, 0, %1;" : "+r"(word) : "r"(choice));
  return word;
}

// Copies from global to shared memory, past the registers. Only 16 bytes can also go past L1.
template <int kBytes = 16>
__device__ void copy_async(void* to, const void* from) {
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(to)), "l"(from),
                 "n"(kBytes)
                 : "memory");
  }
}

// If the copy is not wanted, it writes zeros, and does not read `from`.
__device__ inline void copy_async_or_zero(void* to, const void* from, bool wanted) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(wanted ? 16 : 0)
               : "memory");
}

// A branch in its place would make each copy wait until the one before it had been sent.
__device__ inline void copy_async_if(bool wanted, void* to, const void* from) {
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p cp.async.cg.shared.global [%1], [%2], 16; }" ::"r"(
          int{wanted}),
      "r"(shared_address(to)), "l"(from)
      : "memory");
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until this thread's commits have landed, except for the latest kPending.
template <int kPending>
__device__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

__device__ inline void wait_for_all_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// sums[16 x 8] += a[16 x 16] b[16 x 8]. With g = lane / 4 and t = lane % 4, a lane holds
//   a: (row g, pair t), (row g + 8, pair t), (row g, pair t + 4), (row g + 8, pair t + 4)
//   b: (pair t, column g), (pair t + 4, column g)
//   sums: (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1)
template <class T>
__device__ void mma(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define OPYARD_MMA(type)                                                     \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, Float16>) {
    OPYARD_MMA("f16");
  } else {
    static_assert(std::is_same_v<T, BFloat16>);
    OPYARD_MMA("bf16");
  }
#undef OPYARD_MMA
}

}  // namespace opyard::nvidia
