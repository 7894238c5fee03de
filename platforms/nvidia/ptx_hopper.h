// The PTX instructions that need sm_90a, except those of wgmma.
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
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], "
        "[%1], %2, [%3], %4;" ::"r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(address()), "l"(read_once ? kEvictFirst : kEvictNormally)
        : "memory");
  }
  // The same for a box of a tensor with four axes, the innermost first. What lies outside the
  // tensor arrives as zeros.
  __device__ void copy_box(void* to, const void* tensor_map, int4 corner) {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], "
        "[%1, {%3, %4, %5, %6}], [%2];" ::"r"(shared_address(to)),
        "l"(tensor_map), "r"(address()), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w)
        : "memory");
  }
  // Writes to the same place in a block of the cluster, and counts the bytes off there.
  __device__ void send(int block, float4* to, float4 v) {
    asm volatile(
        "{ .reg .b32 to, barrier;\n"
        "mapa.shared::cluster.u32 to, %0, %6; mapa.shared::cluster.u32 barrier, %1, %6;\n"
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [to], {%2, %3, %4, %5}, "
        "[barrier]; }" ::"r"(shared_address(to)),
        "r"(address()), "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w), "r"(block)
        : "memory");
  }
  __device__ void send(int block, float* to, float value) {
    asm volatile(
        "{ .reg .b32 to, barrier;\n"
        "mapa.shared::cluster.u32 to, %0, %3; mapa.shared::cluster.u32 barrier, %1, %3;\n"
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [to], %2, [barrier]; }" ::"r"(
            shared_address(to)),
        "r"(address()), "f"(value), "r"(block)
        : "memory");
  }

 private:
  __device__ uint32_t address() const { return shared_address(&state_); }

  uint64_t state_;
};

__device__ inline void prefetch_tensor_map(const void* tensor_map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(tensor_map) : "memory");
}

// L2 is coherent, so a kernel may do this before it waits for the last one.
__device__ inline void prefetch_to_l2(const void* from, uint32_t bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes) : "memory");
}

// The same for a box, as `Barrier::copy_box` takes it.
__device__ inline void prefetch_box(const void* tensor_map, int4 corner) {
  asm volatile(
      "cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, %2, %3, %4}];" ::"l"(tensor_map),
      "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(corner.w)
      : "memory");
}

// The reverse of `load_matrices`.
__device__ inline void store_matrices(void* row, const uint32_t (&words)[4]) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),
      "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
      : "memory");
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

__device__ inline int block_in_cluster() {
  int number;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(number));
  return number;
}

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

}  // namespace opyard::nvidia
