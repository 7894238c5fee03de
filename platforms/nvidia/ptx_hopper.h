// The PTX instructions that need sm_90a.
#pragma once

#include "platforms/nvidia/ptx.h"

namespace opyard::nvidia {

// Orders ordinary accesses to shared memory before those of wgmma and the copy engine.
__device__ inline void fence_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// A barrier in shared memory. A phase ends once it has had its arrivals and its expected bytes.
class Barrier {
 public:
  __device__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals)
                 : "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }
  // `arrive` does not wait for loads whose values are not yet used. While other warps store their
  // results, such a load can be so late that it reads what the copy engine has put there since.
  __device__ void arrive_after_loads() {
    fence_async();
    arrive();
  }
  __device__ void arrive_and_expect(uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }
  // Arrives once this thread's copy_async calls so far have landed.
  __device__ void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address())
                 : "memory");
  }
  __device__ void wait(uint32_t parity) {
    asm volatile(
        "{ .reg .pred done; again:\n"
        "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(address()),
        "r"(parity)
        : "memory");
  }
  // The copy engine moves the bytes to shared memory, and counts them off here. Bytes that are
  // `read_once` are the first to leave L2.
  __device__ void copy_bulk(void* to, const void* from, uint32_t bytes, bool read_once = false) {
    constexpr uint64_t kEvictFirst = 0x12F0000000000000, kEvictNormally = 0x1000000000000000;
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], "
        "[%1], %2, [%3], %4;" ::"r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(address()), "l"(read_once ? kEvictFirst : kEvictNormally)
        : "memory");
  }
  // Writes to the cluster's first block, at the same place, and counts the bytes off there.
  __device__ void send_to_first_block(float4* to, float4 v) {
    asm volatile(
        "{ .reg .b32 to, barrier;\n"
        "mapa.shared::cluster.u32 to, %0, 0; mapa.shared::cluster.u32 barrier, %1, 0;\n"
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [to], {%2, %3, %4, %5}, "
        "[barrier]; }" ::"r"(shared_address(to)),
        "r"(address()), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w)
        : "memory");
  }

 private:
  __device__ uint32_t address() const { return shared_address(&state_); }

  uint64_t state_;
};

__device__ inline void prefetch_to_l2(const void* from, uint32_t bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
}

// Four numbers rounded to E4M3, with the first in the lowest byte.
__device__ inline uint32_t round_to_e4m3(float a, float b, float c, float d) {
  uint32_t word;
  asm("{ .reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;\n"
      "cvt.rn.satfinite.e4m3x2.f32 high, %4, %3; mov.b32 %0, {low, high}; }"
      : "=r"(word)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return word;
}

// As `mma`, for 32 channels of E4M3. Each word holds four of them in place of a pair.
__device__ inline void mma_e4m3(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0,
                                uint32_t b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// True for one lane of the warp.
__device__ inline bool elect_one() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected;
}

// Every thread of a cluster calls the first. After the second it may use other blocks' barriers.
__device__ inline void announce_barriers_to_cluster() {
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;" ::: "memory");
}
__device__ inline void wait_for_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

// A barrier by its number, which ends once kCount threads have arrived or are waiting.
template <int kCount>
__device__ void wait_at_named_barrier(int number) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "n"(kCount) : "memory");
}
template <int kCount>
__device__ void arrive_at_named_barrier(int number) {
  asm volatile("bar.arrive %0, %1;" ::"r"(number), "n"(kCount) : "memory");
}

template <int kRegisters>
__device__ void release_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}
template <int kRegisters>
__device__ void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// Describes rows of 128 bytes, in which row r keeps its 16-byte chunk c at c ^ r % 8.
__device__ inline uint64_t swizzled_rows(const void* rows) {
  constexpr uint64_t kSwizzle128 = uint64_t{1} << 62, kEightRows = uint64_t{1024 >> 4} << 32;
  return kSwizzle128 | kEightRows | 1 << 16 | (shared_address(rows) & 0x3FFFF) >> 4;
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

#define OPYARD_D16 "%0, %1, %2, %3, %4, %5, %6, %7"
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
#define OPYARD_WGMMA(n, type)                                                                   \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" OPYARD_D##n \
               "}, {%72, %73, %74, %75}, %76, 1, 1, 1, 0;"                                      \
               : OPYARD_12(0), OPYARD_12(12), OPYARD_12(24), OPYARD_12(36), OPYARD_12(48),      \
                 OPYARD_12(60)                                                                  \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
#define OPYARD_N(n)                                                            \
  if constexpr (kN == n && std::is_same_v<T, Float16>) OPYARD_WGMMA(n, "f16"); \
  if constexpr (kN == n && std::is_same_v<T, BFloat16>) OPYARD_WGMMA(n, "bf16");

// d[64 x kN] += a[64 x 16] b[16 x kN]. Each warp of the four holds 16 rows, as for
// `mma`, with d[4i] to d[4i + 3] for columns 8i on. Past kN / 2, `d` costs no registers.
template <class T, int kN>
__device__ void wgmma(float (&d)[kMaxWgmmaN / 2], const uint32_t (&a)[4], uint64_t b) {
  static_assert(std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>);
  static_assert(0 < kN && kN <= kMaxWgmmaN && kN % 16 == 0);
  // clang-format off
  OPYARD_N(16) OPYARD_N(32) OPYARD_N(48) OPYARD_N(64) OPYARD_N(80)
  OPYARD_N(96) OPYARD_N(112) OPYARD_N(128) OPYARD_N(144)
  // clang-format on
}

#define OPYARD_WGMMA_E4M3(n)                                                                 \
  if constexpr (kN == n) {                                                                   \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k32.f32.e4m3.e4m3 {" OPYARD_D##n    \
                 "}, {%72, %73, %74, %75}, %76, %77, 1, 1;"                                  \
                 : OPYARD_12(0), OPYARD_12(12), OPYARD_12(24), OPYARD_12(36), OPYARD_12(48), \
                   OPYARD_12(60)                                                             \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "n"(int{kAdds}));     \
  }

// The same for 32 channels of E4M3. Unless kAdds, the product replaces `d`. Its sums keep only
// about 14 bits, so they must soon be added to others in float32.
template <int kN, bool kAdds>
__device__ void wgmma_e4m3(float (&d)[kMaxWgmmaN / 2], const uint32_t (&a)[4], uint64_t b) {
  static_assert(0 < kN && kN <= 128 && kN % 16 == 0);
  // clang-format off
  OPYARD_WGMMA_E4M3(16) OPYARD_WGMMA_E4M3(32) OPYARD_WGMMA_E4M3(48) OPYARD_WGMMA_E4M3(64)
  OPYARD_WGMMA_E4M3(80) OPYARD_WGMMA_E4M3(96) OPYARD_WGMMA_E4M3(112) OPYARD_WGMMA_E4M3(128)
  // clang-format on
}

}  // namespace opyard::nvidia
