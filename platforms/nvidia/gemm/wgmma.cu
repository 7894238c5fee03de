// The projection for many routes an expert, on Hopper's wgmma.
//
// One thread block stays on each multiprocessor and works through tasks. Its producer warpgroup
// fills a ring of stages, and eight consumer warps take one strip each. The weights, scaled in 16
// bits, are wgmma's register operand. The tokens lie along N, which each task sizes to the routes
// that it really has.

#include "platforms/nvidia/gemm/slab.h"
#include "platforms/nvidia/gemm/wgmma_producer.h"

namespace opyard::nvidia {
namespace {

constexpr int kProducerThreads = 128, kConsumerWarps = 8;
constexpr int kBlockThreads = kProducerThreads + kConsumerWarps * kWarpSize;
constexpr int kProducerRegisters = 56, kConsumerRegisters = 224;
constexpr int kSharedBytes = 226 << 10;

template <class Format, class T, bool kWholeSlabs>
class Consumer {
 public:
  __device__ Consumer(const Projection& p, const WgmmaRing& ring, char* memory,
                      WgmmaRing::Barriers& barriers)
      : p_(p), ring_(ring), memory_(memory), barriers_(barriers) {}

  __device__ __forceinline__ void run() {
    WgmmaTasks tasks(p_);
    for (WgmmaTask task = tasks.next(); task.block >= 0; task = tasks.next()) {
      barriers_.full[at_.stage].wait(at_.parity);
      // Each lane looks at every eighth route, which counts them to within 8.
      const auto* routes = reinterpret_cast<const int32_t*>(stage() + ring_.routes_at());
      const bool has_route = 8 * lane() < p_.schedule.tile && routes[8 * lane()] < p_.routes;
      work<kGrain>(task.first_panel + warp() / 2, 8 * __popc(__ballot_sync(~0u, has_route)));
    }
  }

 private:
  // Each size of N is a loop of its own, so only the commonest weights get all the sizes.
  static constexpr bool kIsCommonest = Format::kFormat == opyard::Format::int4 && kWholeSlabs;
  static constexpr int kGrain = kIsCommonest ? kWgmmaGrain : kWgmmaTileStep;

  using Reader = StripReader<Format, T, kWholeSlabs>;
  using Quarter = typename Reader::Quarter;
  using Sums = float[2][kMaxWgmmaN / 2];  // of two tiles

  __device__ static int warp() { return (threadIdx.x - kProducerThreads) / kWarpSize; }

  __device__ char* stage() const { return memory_ + at_.stage * ring_.stage_bytes; }

  // Every lane arrives for its own reads. A __syncwarp in the loop would cost ptxas its uniform
  // registers, and 5% of the speed.
  __device__ void release(int stage) { barriers_.empty[stage].arrive(); }

  __device__ __forceinline__ void read(int quarter, Quarter& q) const {
    Reader(p_, stage() + ring_.panel_at(warp() / 2), warp() % 2).read(quarter, q);
  }

  // How far into a stage's tokens these 16 channels start, in wgmma's units of 16 bytes.
  __device__ uint32_t token_offset(int quarter, int k16) const {
    const uint32_t half_of_slab = uint32_t(ring_.token_bytes) / 2 / 16;
    return quarter / 2 * half_of_slab + quarter % 2 * 4 + k16 * 2;
  }

  // Each quarter of a slab is decoded while the tensor cores work on the one before it. Nothing is
  // in flight from one slab to the next, or ptxas would serialise every wgmma.
  // It ends on the task's last stage, which the caller must release.
  template <int kN>
  __device__ __forceinline__ void multiply(Sums& sums) {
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
#pragma unroll 1
    for (int left = p_.slabs; left--;) {
      const uint64_t tokens = swizzled_rows(stage());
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
      const int finished = at_.stage;
      const bool has_more = left != 0;
      if (has_more) {
        at_.advance(ring_);
        barriers_.full[at_.stage].wait(at_.parity);
        read(0, next);
        prepare(0);
      }
      wgmma_wait<0>();
#pragma unroll
      for (int i = 0; i < kN; ++i) pin(sums[i % 2][i / 2]);
      if (has_more) release(finished);
    }
  }

  // Runs a task with the smallest N, from kN up, that holds its rows.
  template <int kN>
  __device__ __forceinline__ void work(int panel, int rows) {
    if constexpr (kN < kWgmmaTile) {
      if (rows > kN) return work<kN + kGrain>(panel, rows);
    }
    Sums sums = {};
    multiply<kN>(sums);

    // Of every eight routes, lane t of a quad has the sums of routes 2t and 2t + 1.
    const auto* listed = reinterpret_cast<const int2*>(stage() + ring_.routes_at()) + lane() % 4;
    int2 routes[kN / 8];
#pragma unroll
    for (int i = 0; i < kN / 8; ++i) routes[i] = listed[4 * i];
    release(at_.stage);
    at_.advance(ring_);
    if (panel >= p_.weights.count) return;

    const int quad = lane() / 4;
    p_.with_writer<T, 2>(panel, first_column(warp() % 2, quad), swaps(quad), [&](auto write) {
      const auto write_route = [&](int32_t route, int at) {
        write(route, {{sums[0][at], sums[0][at + 2]}, {sums[1][at], sums[1][at + 2]}});
      };
#pragma unroll
      for (int i = 0; i < kN / 8; ++i) {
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
__global__ __launch_bounds__(kBlockThreads,
                             1) void multiply_tasks(const __grid_constant__ Projection p,
                                                    const __grid_constant__ WgmmaRing ring) {
  extern __shared__ char unaligned[];
  __shared__ WgmmaRing::Barriers barriers;
  char* memory = unaligned + (-shared_address(unaligned) & (WgmmaRing::kAlignment - 1));
  if (threadIdx.x < WgmmaRing::kMaxStages) {
    barriers.full[threadIdx.x].init(kProducerThreads + kWgmmaPanels);
    barriers.empty[threadIdx.x].init(kConsumerWarps * kWarpSize);
    fence_async();
  }
  __syncthreads();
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
void project_wgmma(const Projection& p, const Context& context) {
  const WgmmaRing ring(p, kSharedBytes - WgmmaRing::kAlignment);
  with_slab_variant<Format>(p, [&](auto type, auto whole_slabs) {
    launch(multiply_tasks<Consumer<Format, decltype(type), whole_slabs()>>,
           gpu_at(context.device.index).multiprocessors, {kBlockThreads, kSharedBytes}, context, p,
           ring);
  });
}

template void project_wgmma<OPYARD_FORMAT>(const Projection&, const Context&);

}  // namespace opyard::nvidia
