// The projection for many routes an expert, on Hopper's wgmma.
//
// One block stays on each multiprocessor and works through tasks: a block of routes times four
// panels. A producer warpgroup fills a ring of stages, each a slab of 128 channels:
//
//   | tokens, channels 0..63 | tokens, channels 64..127 | records of panels 0..3 | routes |
//
// Eight consumer warps take half a panel each. The weights, scaled in 16 bits, are wgmma's register
// operand. The tokens lie along N, which each task sizes to the routes that it really has.

#include "platforms/nvidia/gemm/slab.h"
#include "platforms/nvidia/ptx_hopper.h"

namespace opyard::nvidia {
namespace {

constexpr int kWarpgroup = 128, kConsumerWarps = 8;
constexpr int kBlockThreads = kWarpgroup + kConsumerWarps * kWarpSize;
constexpr int kMaxStages = 12, kSharedBytes = 226 << 10, kSwizzleBytes = 1024, kRowBytes = 128;

struct Layout {
  int stages, stage_bytes, token_bytes, panel_bytes;

  __host__ __device__ int panel_at(int panel) const { return token_bytes + panel * panel_bytes; }
  __host__ __device__ int routes_at() const { return panel_at(kWgmmaPanels); }
};

struct Barriers {
  Barrier full[kMaxStages], empty[kMaxStages];
};

// A thread's place in the ring.
struct Cursor {
  int stage = 0;
  uint32_t parity = 0;

  __device__ void advance(const Layout& layout) {
    if (++stage == layout.stages) stage = 0, parity ^= 1;
  }
};

struct Task {
  int block, first_panel;  // block is -1 past the last task
};

// Tasks that run together share 8 blocks of routes and a few panels, so both are met again in L2.
class Tasks {
 public:
  __device__ explicit Tasks(const Projection& p)
      : blocks_(*p.plan.total / p.schedule.tile),
        across_(ceil_div(p.weights.count, kWgmmaPanels)) {}

  __device__ Task next() {
    const uint32_t first = number_ / (8 * across_) * 8, within = number_ - first * across_;
    if (number_ >= blocks_ * across_) return {-1, 0};
    number_ += gridDim.x;
    const uint32_t band = min(8, blocks_ - first);
    return {int(first + within % band), int(within / band * kWgmmaPanels)};
  }

 private:
  uint32_t blocks_, across_, number_ = blockIdx.x;
};

// Eight threads copy a row's slab, so the warpgroup takes 16 rows at a turn.
__device__ void produce(const Projection& p, const Layout& layout, char* ring, Barriers& barriers) {
  constexpr int kTurns = kWgmmaTile / 16;
  const int chunk = threadIdx.x % 8, first_row = threadIdx.x / 8, warp = threadIdx.x / kWarpSize;
  const int place = first_row * kRowBytes + (chunk ^ first_row % 8) * 16;

  Tasks tasks(p);
  Task task;
  int32_t expert, routes[kTurns];
  const auto look_ahead = [&] {
    if (task = tasks.next(); task.block < 0) return;
    expert = p.plan.block_experts[task.block];
    const int32_t* block = p.plan.sorted + task.block * p.schedule.tile;
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      routes[turn] = 16 * turn < p.schedule.tile ? block[16 * turn + first_row] : p.routes;
    }
  };

  look_ahead();
  p.wait_for_rows();
  for (Cursor at; task.block >= 0;) {
    int32_t rows[kTurns];
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      rows[turn] = routes[turn] < p.routes ? int32_t(p.rows.number_of(routes[turn])) : -1;
    }
    const int panel = lesser(task.first_panel + warp, p.weights.count - 1), block = task.block;
    const int64_t first_slab = p.parts > 1 ? expert * p.slabs : 0;
    const char* weights =
        reinterpret_cast<char*>(&p.weights.record(p.parts > 1 ? 0 : expert, panel, 0)) +
        first_slab * p.slab_bytes;
    const uint16_t* tokens = p.rows.data + first_slab * kSlab + chunk * 8;
    look_ahead();

    for (int left = p.slabs; left--; at.advance(layout)) {
      char* stage = ring + at.stage * layout.stage_bytes;
      Barrier& full = barriers.full[at.stage];
      barriers.empty[at.stage].wait(at.parity ^ 1);
      if (elect_one()) {
        const uint32_t route_bytes = warp ? 0 : p.schedule.tile * sizeof(int32_t);
        full.arrive_and_expect(layout.panel_bytes + route_bytes);
        // With a small tile, most experts have one block.
        full.copy_bulk(stage + layout.panel_at(warp), weights, layout.panel_bytes,
                       p.schedule.tile < kWgmmaTile);
        if (route_bytes)
          full.copy_bulk(stage + layout.routes_at(), p.plan.sorted + block * p.schedule.tile,
                         route_bytes);
      }
      // Rows without a route keep what they held: no token's sums depend on another.
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        if (rows[turn] < 0) break;
        uint32_t row = rows[turn];
        pin(row);  // or the compiler keeps every address, and runs out of registers
        const uint16_t* from = tokens + uint64_t{row} * uint32_t(p.rows.stride);
        char* to = stage + place + turn * 16 * kRowBytes;
        copy_async(to, from);
        copy_async(to + layout.token_bytes / 2, from + kSlab / 2);
      }
      // As in CUTLASS, this arrival is all that orders the copies before wgmma: no proxy fence.
      full.arrive_after_copies();
      weights += layout.panel_bytes, tokens += kSlab;
    }
  }
  wait_for_copies<0>();
}

template <class T, int kBit, bool kWholeSlabs>
class Consumer {
 public:
  __device__ Consumer(const Projection& p, const Layout& layout, char* ring, Barriers& barriers)
      : p_(p), layout_(layout), ring_(ring), barriers_(barriers) {}

  __device__ __forceinline__ void run() {
    Tasks tasks(p_);
    for (Task task = tasks.next(); task.block >= 0; task = tasks.next()) {
      barriers_.full[at_.stage].wait(at_.parity);
      const auto* routes = reinterpret_cast<const int32_t*>(stage() + layout_.routes_at());
      const bool taken = 8 * lane() < p_.schedule.tile && routes[8 * lane()] < p_.routes;
      work<kGrain>(task.first_panel + warp() / 2, 8 * __popc(__ballot_sync(~0u, taken)));
    }
  }

 private:
  // Each size of N is a loop of its own, so only the commonest format gets them all.
  static constexpr int kGrain = kBit == 4 && kWholeSlabs ? 16 : kWgmmaTileStep;

  using Reader = StripReader<T, kBit, kWholeSlabs>;
  using Quarter = typename Reader::Quarter;
  using Sums = float[2][kMaxWgmmaN / 2];  // of two tiles

  __device__ static int warp() { return (threadIdx.x - kWarpgroup) / kWarpSize; }

  __device__ char* stage() const { return ring_ + at_.stage * layout_.stage_bytes; }

  // Every lane arrives for its own reads. A __syncwarp in the loop would cost ptxas its uniform
  // registers, and 5% of the speed.
  __device__ void release(int stage) { barriers_.empty[stage].arrive(); }

  __device__ __forceinline__ void read(int number, Quarter& q) const {
    Reader(p_, stage() + layout_.panel_at(warp() / 2), warp() % 2).read(number, q);
  }

  // Each quarter of a slab is decoded while the tensor cores work on the one before it. Nothing is
  // in flight from one slab to the next, or ptxas would serialise every wgmma.
  // It ends on the task's last stage, which the caller must release.
  template <int kN>
  __device__ __forceinline__ void multiply(Sums& sums) {
    uint32_t operands[2][4][4];  // of two quarters: each tile's first step, then each one's second
    Quarter next;
    read(0, next);
    const auto prepare = [&](int quarter) {
      const Quarter current = next;
      if (quarter < 3) read(quarter + 1, next);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        current.template decode<true>(i % 2, i / 2, operands[quarter % 2][i]);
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
          const uint32_t offset =
              quarter / 2 * (uint32_t(layout_.token_bytes) / 2 / 16) + quarter % 2 * 4 + i / 2 * 2;
          wgmma<T, kN>(sums[i % 2], operands[quarter % 2][i], tokens + offset);
        }
        wgmma_commit();
        if (quarter > 0) wgmma_wait<1>();
        if (quarter < 3) prepare(quarter + 1);
      }
      const int finished = at_.stage;
      if (left) {
        at_.advance(layout_);
        barriers_.full[at_.stage].wait(at_.parity);
        read(0, next);
        prepare(0);
      }
      wgmma_wait<0>();
#pragma unroll
      for (int i = 0; i < kN; ++i) pin(sums[i % 2][i / 2]);
      if (left) release(finished);
    }
  }

  template <int kN>
  __device__ __forceinline__ void work(int panel, int rows) {
    if constexpr (kN < kWgmmaTile) {
      if (rows > kN) return work<kN + kGrain>(panel, rows);
    }
    Sums sums = {};
    multiply<kN>(sums);

    const auto* listed = reinterpret_cast<const int2*>(stage() + layout_.routes_at()) + lane() % 4;
    int2 routes[kN / 8];
#pragma unroll
    for (int i = 0; i < kN / 8; ++i) routes[i] = listed[4 * i];
    release(at_.stage);
    at_.advance(layout_);
    if (panel >= p_.weights.count) return;

    p_.with_writer<T, 2>(
        panel, first_column(warp() % 2, lane() / 4), swaps(lane() / 4), [&](auto write) {
#pragma unroll
          for (int i = 0; i < kN / 4; ++i) {
            const int at = i / 2 * 4 + i % 2;
            write(i % 2 ? routes[i / 2].y : routes[i / 2].x,
                  {{sums[0][at], sums[0][at + 2]}, {sums[1][at], sums[1][at + 2]}});
          }
        });
  }

  const Projection& p_;
  const Layout& layout_;
  char* const ring_;
  Barriers& barriers_;
  Cursor at_;
};

template <class C>
__global__ __launch_bounds__(kBlockThreads,
                             1) void multiply_tasks(const __grid_constant__ Projection p,
                                                    const __grid_constant__ Layout layout) {
  extern __shared__ char memory[];
  __shared__ Barriers barriers;
  char* ring = memory + (-shared_address(memory) & (kSwizzleBytes - 1));
  if (threadIdx.x < kMaxStages) {
    barriers.full[threadIdx.x].init(kWarpgroup + kWgmmaPanels);
    barriers.empty[threadIdx.x].init(kConsumerWarps * kWarpSize);
    fence_async();
  }
  __syncthreads();
  p.wait_for_plan();
  if (threadIdx.x < kWarpgroup) {
    release_registers<56>();
    produce(p, layout, ring, barriers);
  } else {
    claim_registers<224>();
    p.wait_for_rows();
    C(p, layout, ring, barriers).run();
  }
}

}  // namespace

void project_wgmma(const Projection& p, const Context& context) {
  Layout layout;
  layout.token_bytes = 2 * p.schedule.tile * kRowBytes;
  layout.panel_bytes = p.slab_bytes;
  layout.stage_bytes =
      ceil_div(layout.routes_at() + p.schedule.tile * sizeof(int32_t), kSwizzleBytes) *
      kSwizzleBytes;
  layout.stages = lesser(kMaxStages, (kSharedBytes - kSwizzleBytes) / layout.stage_bytes);
  with_variant<0, 1>(p.dtype, p.bit, p.group_size == kSlab, [&](auto type, auto bit, auto whole) {
    launch(multiply_tasks<Consumer<decltype(type), bit(), bool(whole())>>,
           gpu_at(context.device.index).multiprocessors, {kBlockThreads, kSharedBytes}, context, p,
           layout);
  });
}

}  // namespace opyard::nvidia
