// The projection for many routes an expert, on Hopper's wgmma.
//
// One thread block stays on each multiprocessor and works through tasks. Its producer warpgroup
// fills a ring of stages, and eight consumer warps take one strip each. The weights, scaled in 16
// bits, are wgmma's register operand. The tokens lie along N, which each task sizes to the routes
// that it really has.

#include "platforms/nvidia/gemm/factored_slab.h"
#include "platforms/nvidia/gemm/wgmma_producer.h"

namespace opyard::nvidia {
namespace {

template <class Variant>
class Consumer {
 public:
  __device__ Consumer(const Projection& p, const WgmmaRing& ring, char* memory,
                      WgmmaRing::Barriers& barriers)
      : p_(p), ring_(ring), memory_(memory), barriers_(barriers) {}

  __device__ __forceinline__ void run() {
    WgmmaTasks tasks(p_, kWgmmaPanels);
    for (WgmmaTask task = tasks.next(); task.block >= 0; task = tasks.next()) {
      barriers_.full[at_.stage].wait(at_.parity);
      // Each lane looks at every eighth route, which counts them to within 8.
      const int place = 8 * lane();
      const bool has_route = place < p_.schedule.tile && route_at(task, place) < p_.routes;
      work<kGrain>(task, 8 * __popc(__ballot_sync(~0u, has_route)));
    }
  }

 private:
  using Format = typename Variant::Format;
  using T = typename Variant::T;
  using Sums = float[2][kMaxWgmmaN / 2];  // of two tiles

  // Each size of N is a loop of its own, so only the commonest weights get all the sizes.
  static constexpr bool kIsCommon =
      Format::kFormat == opyard::Format::int4 ||
      (Format::kFormat == opyard::Format::fp8 && std::is_same_v<T, BFloat16>);
  static constexpr int kGrain =
      kIsCommon && Variant::kGroupSize == kSlab ? kWgmmaGrain : kWgmmaTileStep;

  __device__ char* stage() const { return memory_ + at_.stage * ring_.stage_bytes; }

  __device__ int32_t route_at(const WgmmaTask& task, int place) const {
    if (!p_.schedule.planned) return dense_route(p_, task.block, place);
    return reinterpret_cast<const int32_t*>(stage() + ring_.routes_at)[place];
  }

  // Of every eight routes, lane t of a quad has the sums of routes 2t and 2t + 1.
  template <int kCount>
  __device__ __forceinline__ void find_my_routes(const WgmmaTask& task, uint2 (&routes)[kCount]) {
    if (p_.schedule.planned) {
      const auto* listed = reinterpret_cast<const uint2*>(stage() + ring_.routes_at) + lane() % 4;
#pragma unroll
      for (int i = 0; i < kCount; ++i) routes[i] = listed[4 * i];
      return;
    }
    const uint32_t first = dense_route(p_, task.block, 2 * (lane() % 4));
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      routes[i] = {first + 8 * i * p_.parts, first + (8 * i + 1) * p_.parts};
    }
  }

  // Every lane arrives for its own reads. A __syncwarp in the loop would cost ptxas its uniform
  // registers, and 5% of the speed.
  __device__ void release(int stage) { barriers_.empty[stage].arrive(); }

  template <class Reader>
  __device__ Reader reader_of(char* stage) const {
    return Reader(p_, stage + ring_.panel_at(consumer_warp() / 2), consumer_warp() % 2);
  }

  // Whether the factors of `stage` go with the units of `other`. A warpgroup's warps must run the
  // same wgmma, so each of them looks at both of its panels.
  __device__ bool fits_units(const char* stage, const char* other) const {
    const int first_panel = ring_.panel_at(consumer_warp() / 4 * 2);
    return FactoredReader<Variant>::template allows</*kPanels=*/2>(stage + first_panel,
                                                                   other + first_panel);
  }

  // How far into a stage's tokens these 16 channels start, in wgmma's units of 16 bytes.
  __device__ uint32_t token_offset(int quarter, int k16) const {
    const uint32_t half_of_slab = uint32_t(ring_.token_bytes) / 2 / 16;
    return quarter / 2 * half_of_slab + quarter % 2 * 4 + k16 * 2;
  }

  // Each quarter of a slab is decoded while the tensor cores work on the one before it. Nothing is
  // in flight from one slab to the next, or ptxas would serialise every wgmma.
  //
  // It takes the slabs that are `left`, and ends on the task's last stage, which the caller must
  // release. If kFactored, it must be the first to add to `sums`, and it stops at a stage that does
  // not fit their units. It returns how many slabs are then left.
  template <int kN, bool kFactored>
  __device__ __forceinline__ int multiply(Sums& sums, int left) {
    using Reader = std::conditional_t<kFactored, FactoredReader<Variant>, typename Variant::Reader>;
    using Quarter = typename Reader::Quarter;
    const auto read = [&](int quarter, Quarter& q) { reader_of<Reader>(stage()).read(quarter, q); };
    uint32_t operands[2][4][4];  // of two quarters; operand i is for tile i % 2 and k16 = i / 2
    Quarter next;
    read(0, next);
    const auto prepare = [&](int quarter) {
      const Quarter current = next;
      if (quarter < 3) read(quarter + 1, next);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        current.template decode</*kScaled=*/true>(i % 2, i / 2, operands[quarter % 2][i]);
      }
#pragma unroll
      for (int i = 0; i < 16; ++i) pin(operands[quarter % 2][i / 4][i % 4]);
    };
    prepare(0);
    int finished;
    bool goes_on;
#pragma unroll 1
    do {
      char* const current = stage();
      const uint64_t tokens = swizzled_rows(current);
#pragma unroll
      for (int i = 0; i < kN; ++i) pin(sums[i % 2][i / 2]);
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter) {
        wgmma_begin();
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          wgmma<T, kN>(sums[i % 2], operands[quarter % 2][i],
                       tokens + token_offset(quarter, i / 2));
        }
        wgmma_commit();
        if (quarter > 0) wgmma_wait<1>();
        if (quarter < 3) prepare(quarter + 1);
      }
      finished = at_.stage;
      goes_on = --left != 0;
      if (goes_on) {
        at_.advance(ring_);
        barriers_.full[at_.stage].wait(at_.parity);
        read(0, next);
        if constexpr (kFactored) goes_on = fits_units(stage(), current);
        prepare(0);
      }
      wgmma_wait<0>();
#pragma unroll
      for (int i = 0; i < kN; ++i) pin(sums[i % 2][i / 2]);
      if (goes_on) release(finished);
    } while (goes_on);

    if constexpr (kFactored) {
      const Reader reader = reader_of<Reader>(memory_ + finished * ring_.stage_bytes);
#pragma unroll
      for (int i = 0; i < kN; ++i) sums[i % 2][i / 2] *= reader.unit(i % 2 * 2 + i / 4 % 2);
      if (left > 0) barriers_.empty[finished].arrive_after_loads();
    }
    return left;
  }

  // The factored loop comes in all the sizes. It takes the smallest from kN to kMost that will do.
  template <int kN, int kMost>
  __device__ __forceinline__ int multiply_factored(Sums& sums, int rows) {
    if constexpr (kN < kMost) {
      if (rows > kN) return multiply_factored<kN + kWgmmaGrain, kMost>(sums, rows);
    }
    return multiply<kN, /*kFactored=*/true>(sums, p_.slabs);
  }

  // Runs a task with the smallest N, from kN up, that holds its rows.
  template <int kN>
  __device__ __forceinline__ void work(const WgmmaTask& task, int rows) {
    if constexpr (kN < kWgmmaTile) {
      if (rows > kN) return work<kN + kGrain>(task, rows);
    }
    Sums sums = {};
    int left = p_.slabs;
    if constexpr (Variant::kIsFactored) {
      if (fits_units(stage(), stage())) {
        left = multiply_factored<kN - kGrain + kWgmmaGrain, kN>(sums, rows);
      }
    }
    if (!Variant::kIsFactored || left > 0) multiply<kN, /*kFactored=*/false>(sums, left);

    uint2 routes[kN / 8];
    find_my_routes(task, routes);
    barriers_.empty[at_.stage].arrive_after_loads();
    at_.advance(ring_);
    const int panel = task.first_panel + consumer_warp() / 2;
    if (panel >= p_.weights.count) return;

    const int quad = lane() / 4, strip = consumer_warp() % 2;
    p_.with_writer<T, 2>(panel, first_column(strip, quad), swaps(quad), [&](auto write) {
      const auto write_route = [&](uint32_t route, int at) {
        write(route, {{sums[0][at], sums[0][at + 2]}, {sums[1][at], sums[1][at + 2]}});
      };
#pragma unroll
      for (int i = 0; i < kN / 8; ++i) {
        if (8 * i > kN - kGrain && 8 * i % kWgmmaGrain == 0 && 8 * i >= rows) break;
        write_route(routes[i].x, 4 * i);
        write_route(routes[i].y, 4 * i + 1);
      }
    });
  }

  const Projection& p_;
  const WgmmaRing& ring_;
  char* const memory_;
  WgmmaRing::Barriers& barriers_;
  WgmmaRing::Cursor at_;
};

template <class Consumer>
__global__ __launch_bounds__(kWgmmaThreads,
                             1) void multiply_tasks(const __grid_constant__ Projection p,
                                                    const __grid_constant__ WgmmaRing ring) {
  __shared__ WgmmaRing::Barriers barriers;
  char* memory = swizzle_aligned_shared();
  barriers.init(kWgmmaPanels, kConsumerWarps);
  p.wait_for_plan();
  if (threadIdx.x < kProducerThreads) {
    release_registers<kProducerRegisters>();
    produce_stages(p, ring, memory, barriers);
  } else {
    claim_registers<kConsumerRegisters>();
    p.wait_for_rows();
    Consumer(p, ring, memory, barriers).run();
  }
}

}  // namespace

template <class Format>
void project_wgmma(const Projection& projection, const Context& context) {
  Projection p = projection;
  // With no plan, the kernel only prefetches before it waits, so it can always start early.
  if (!p.schedule.planned) p.starts_early = true;
  with_slab_variant<Format>(p, [&](auto variant) {
    launch(multiply_tasks<Consumer<decltype(variant)>>,
           gpu_at(context.device.index).multiprocessors, {kWgmmaThreads, kWgmmaSharedBytes},
           context, p, WgmmaRing(p));
  });
}

template void project_wgmma<OPYARD_FORMAT>(const Projection&, const Context&);

}  // namespace opyard::nvidia
