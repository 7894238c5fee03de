// The projection for a moderate number of routes, on Hopper's wgmma.
//
// A thread block runs one task. Each of its warpgroups has a panel, and one or two more warps
// take turns to fill a ring of stages for them. With so many warps, some decode while others wait.
// Where tasks are too few, the blocks of a cluster share out the slabs, and add up their sums
// through shared memory.
//
//   a stage   | tokens, channels 0..63 | tokens, channels 64..127 | each panel's records |
//
// A sum takes the same steps as in wgmma.cu, and so has the same bits.

#include "platforms/nvidia/gemm/route_block.h"
#include "platforms/nvidia/ptx_wgmma.h"

namespace opyard::nvidia {
namespace {

constexpr int kMostStages = 16, kMostProducers = 2;
constexpr int kMostThreads = kMostTaskPanels * kWarpgroupThreads + kMostProducers * kWarpSize;
// A unit is a warpgroup's sums for eight routes.
constexpr int kUnitBytes = kWarpgroupThreads * sizeof(float4);

// The shared memory of a ring decides how many blocks share a multiprocessor. Experts have many
// short tasks, and more blocks hide each one's start. A dense layer has few blocks, and a large
// ring keeps them from crowding onto the same multiprocessors.
int ring_room(const Projection& p) {
  constexpr int kHalfOfShared = 110 << 10, kThirdOfShared = 70 << 10, kSixthOfShared = 36 << 10;
  if (p.block_rows > 0) return kHalfOfShared;
  return p.schedule.planned ? kSixthOfShared : kThirdOfShared;
}

struct Ring {
  int token_bytes, stage_bytes, stages;
  int producers;    // the warps that fill it
  uint32_t across;  // tasks for each block of routes

  explicit Ring(const Projection& p)
      : token_bytes(2 * p.schedule.tile * kSwizzledRowBytes),
        across(ceil_div(p.weights.count, p.schedule.task_panels)) {
    const int used = token_bytes + p.schedule.task_panels * p.slab_bytes;
    stage_bytes = ceil_div(used, kSwizzleAlignment) * kSwizzleAlignment;
    const int slabs = ceil_div(p.slabs, p.schedule.cluster_blocks);
    stages = std::min({kMostStages, ring_room(p) / stage_bytes, slabs});
    producers = p.schedule.tile == kStreamedTile ? 1 : std::min(kMostProducers, stages);
  }
};

struct Barriers {
  Barrier full[kMostStages], empty[kMostStages], received;
};

// What all the warps of a block know.
struct Task {
  int first_panel, panels, first_slab, slabs;
  RouteBlock block;  // the first eight routes; a dense layer's others follow them

  __device__ Task(const Projection& p, const Ring& ring) {
    const int parts = p.schedule.cluster_blocks, part = block_in_cluster();
    first_panel = blockIdx.x / parts % ring.across * p.schedule.task_panels;
    panels = min(p.schedule.task_panels, int(p.weights.count) - first_panel);
    first_slab = p.slabs * part / parts;
    slabs = p.slabs * (part + 1) / parts - first_slab;
  }

  __device__ const uint8_t* weights(const Projection& p, int32_t expert, int panel) const {
    return p.weights.address(expert, first_panel + panel) + int64_t{first_slab} * p.slab_bytes;
  }

  __device__ void prefetch(const Projection& p, int32_t expert, int most_slabs) const {
    // The last slab of a row may be short.
    const int bytes = min(slabs, most_slabs) * p.slab_bytes - p.overlap_bytes;
    if (lane() < panels) prefetch_to_l2(weights(p, expert, lane()), bytes);
  }
};

// A quad copies a route's row. Odd quads start with its second half, to spare the banks.
template <int kN>
__device__ void produce(const Projection& p, const Ring& ring, const Task& task, char* memory,
                        Barriers& barriers, bool waits) {
  const int quad = lane() / 4, first = uniform_warp() % 4;
  const uint8_t* weights =
      task.weights(p, task.block.expert, min(lane(), task.panels - 1)) + first * p.slab_bytes;
  const uint16_t* tokens = p.rows.of(task.block.route) + (task.first_slab + first) * kSlab;
  const int routes_left = p.routes - task.block.route;
  compute_now(weights, tokens);
  if (waits) begin_kernel();
  uint32_t parity = 1;
#pragma unroll 1
  for (int slab = first, stage = first; slab < task.slabs; slab += ring.producers) {
    char* const to = memory + stage * ring.stage_bytes;
    Barrier& full = barriers.full[stage];
    const bool is_last = task.first_slab + slab == p.slabs - 1;
    const int overlap = is_last ? p.overlap : 0;
    barriers.empty[stage].wait(parity);
    if (lane() == 0) full.arrive_and_expect(task.panels * p.slab_bytes);
    if (lane() < task.panels) {
      full.copy_bulk(to + ring.token_bytes + lane() * p.slab_bytes,
                     weights - (is_last ? p.overlap_bytes : 0), p.slab_bytes,
                     /*read_once=*/p.routes <= kN || kN == kStreamedTile);
    }
#pragma unroll
    for (int row = 0; row < kN; row += 8) {
      if (row >= routes_left) break;
      const uint16_t* from = tokens + row * p.rows.stride - overlap;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int half = i / 2, chunk = lane() % 4 + 4 * ((i + quad) % 2);
        const int channel = half * kSlab / 2 + 8 * chunk;
        copy_async_or_zero(to + (half * kN + row) * kSwizzledRowBytes + swizzled_place(quad, chunk),
                           from + channel, channel >= overlap);
      }
    }
    full.arrive_after_copies();
    weights += ring.producers * p.slab_bytes;
    tokens += ring.producers * kSlab;
    stage += ring.producers;
    if (stage >= ring.stages) {
      stage -= ring.stages;
      parity ^= 1;
    }
  }
  wait_for_all_copies();
}

// Warp w of a warpgroup has the columns from 8w and from 32 + 8w on.
template <class Variant, int kN>
class PanelProduct {
 public:
  __device__ PanelProduct(const Projection& p, const Ring& ring, const Task& task, char* memory,
                          Barriers& barriers)
      : p_(p), ring_(ring), task_(task), memory_(memory), barriers_(barriers) {}

  __device__ __forceinline__ void multiply() {
    uint32_t parity = 0;
#pragma unroll 1
    for (int slab = 0, stage = 0; slab < task_.slabs; ++slab) {
      barriers_.full[stage].wait(parity);
      multiply_slab(memory_ + stage * ring_.stage_bytes);
      barriers_.empty[stage].arrive();
      if (++stage == ring_.stages) {
        stage = 0;
        parity ^= 1;
      }
    }
  }

  __device__ __forceinline__ void write() {
    with_writer([&](auto write) {
#pragma unroll
      for (int unit = 0; unit < kUnits; ++unit) write(unit, with_biases(my_sums(unit)));
    });
  }

  // The units go round the cluster's blocks. The ring must be free in all of them.
  __device__ __forceinline__ void share_and_write() {
    const int parts = p_.schedule.cluster_blocks, block = block_in_cluster();
    const int first = panel_ * kUnits, first_round = first / parts;
    float4* const inbox = reinterpret_cast<float4*>(memory_) + threadIdx.x % kWarpgroupThreads;
    const auto place = [&](int round, int part) {
      return inbox + (round * parts + part) * kWarpgroupThreads;
    };
    int round = first_round, owner = first - first_round * parts;
#pragma unroll
    for (int unit = 0; unit < kUnits; ++unit) {
      barriers_.received.send(owner, place(round, block), my_sums(unit));
      if (++owner == parts) {
        owner = 0;
        ++round;
      }
    }
    if (threadIdx.x == 0) {
      const int my_units = (task_.panels * kUnits - block + parts - 1) / parts;
      barriers_.received.arrive_and_expect(my_units * parts * kUnitBytes);
    }
    barriers_.received.wait(0);
    with_writer([&](auto write) {
#pragma unroll 1
      for (int round = first_round; round * parts + block < first + kUnits; ++round) {
        const int unit = round * parts + block - first;
        if (unit < 0) continue;
        float4 sums = with_biases({});
#pragma unroll 4
        for (int part = 0; part < parts; ++part) {
          const float4 more = *place(round, part);
          for (int i = 0; i < 4; ++i) (&sums.x)[i] += (&more.x)[i];
        }
        write(unit, sums);
      }
    });
  }

 private:
  using Format = typename Variant::Format;
  using T = typename Variant::T;
  using Record = DeviceRecord<Format>;

  static constexpr int kUnits = kN / 8, kStep = kStepChannels<Format>;
  static constexpr int kPairs = DevicePacking<Format>::kPairs;
  static_assert(kStep == 32 && !Format::kHasSubgroups, "a step must be two of wgmma's");

  // Each half of the slab is decoded while the tensor cores work on what came before.
  __device__ __forceinline__ void multiply_slab(char* stage) {
    constexpr int kSteps = kSlab / kStep, kBatch = kSlab / 16 / 2;
    constexpr bool kHasOneHeader = Variant::kGroupSize == kSlab;
    char* const records = stage + ring_.token_bytes + panel_ * p_.slab_bytes;
    uint32_t codes[kSteps][Record::kStepPieces][2];
    ColumnHeader headers[kHasOneHeader ? 1 : kSteps][2];
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int group_steps = kHasOneHeader ? kSteps : p_.group_size / kStep;
      const int group = step >> (__ffs(group_steps) - 1), step_in_group = step & (group_steps - 1);
      Record& record = *reinterpret_cast<Record*>(records + group * int(p_.weights.record_bytes));
      for (int half = 0; half < 2; ++half) {
        const int column = half * kGateWidth + column_;
        for (int i = 0; i < Record::kStepPieces; ++i) {
          codes[step][i][half] =
              lane_codes(record.step_pieces(step_in_group)[i * kPanelWidth + column]);
        }
        if (kHasOneHeader && step > 0) continue;
        headers[kHasOneHeader ? 0 : step][half] =
            ColumnHeader::of(record.headers(step_in_group), column);
      }
    }

    const uint64_t tokens = swizzled_rows(stage);
    uint32_t operands[kSlab / 16][4];
#pragma unroll
    for (int first = 0; first < kSlab / 16; first += kBatch) {
#pragma unroll
      for (int k16 = first; k16 < first + kBatch; ++k16) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int step = k16 / 2, half = i % 2, pair = k16 % 2 * 2 + i / 2;
          const ColumnHeader& header = headers[kHasOneHeader ? 0 : step][half];
          const uint32_t two = codes[step][pair / kPairs][half] >> (pair % kPairs * Format::kBits);
          operands[k16][i] = pair_bits(
              PairDecoder<Format, T>::weights(header, pair_values<Format, T>(header, two, pair)));
          pin(operands[k16][i]);
        }
      }
      if (first == 0) pin_sums<kN>(sums_);
      wgmma_begin();
#pragma unroll
      for (int k16 = first; k16 < first + kBatch; ++k16) {
        const uint32_t offset = (k16 / 4 * kN * kSwizzledRowBytes + k16 % 4 * 32) / 16;
        wgmma<T, kN>(sums_, operands[k16], tokens + offset);
      }
      wgmma_commit();
    }
    wgmma_wait<0>();
    pin_sums<kN>(sums_);
  }

  __device__ float4 my_sums(int unit) const {
    return {sums_[4 * unit], sums_[4 * unit + 1], sums_[4 * unit + 2], sums_[4 * unit + 3]};
  }

  __device__ float4 with_biases(float4 sums) const {
    return {biases_.x + sums.x, biases_.x + sums.y, biases_.y + sums.z, biases_.y + sums.w};
  }

  // Gives `body` a `write(unit, sums)`. Lane t of a quad has the sums of routes 2t and 2t + 1.
  template <class Body>
  __device__ __forceinline__ void with_writer(Body body) {
    const int panel = task_.first_panel + panel_;
    if (p_.out.bias)
      biases_ = p_.out.biases_of<T>(task_.block.expert, panel * kGateWidth + column_);
    const int32_t routes[] = {__shfl_sync(~0u, task_.block.route, lane() % 4 * 8),
                              __shfl_sync(~0u, task_.block.route, lane() % 4 * 8 + 4)};
    p_.with_writer<T, 1>(panel, column_, /*swapped=*/false, [&](auto write) {
      body([&](int unit, float4 sums) {
        write(routes[0] + 8 * unit, {{sums.x, sums.z}});
        write(routes[1] + 8 * unit, {{sums.y, sums.w}});
      });
    });
  }

  const Projection& p_;
  const Ring& ring_;
  const Task& task_;
  char* const memory_;
  Barriers& barriers_;
  const int panel_ = uniform_warp() / 4;  // among the task's
  const int column_ = threadIdx.x % kWarpgroupThreads / 4;
  float2 biases_{};
  WgmmaSums sums_ = {};
};

template <class Variant, int kN>
__global__ __launch_bounds__(kMostThreads,
                             2) void multiply_panels(const __grid_constant__ Projection p,
                                                     const __grid_constant__ Routes routes,
                                                     const __grid_constant__ Ring ring) {
  __shared__ Barriers barriers;
  char* const memory = swizzle_aligned_shared();
  const int warpgroup = uniform_warp() / 4;
  const bool is_producer = warpgroup == p.schedule.task_panels, is_dense = !routes.topk_ids.present;
  const int number = blockIdx.x / p.schedule.cluster_blocks / ring.across;
  Task task(p, ring);
  if (threadIdx.x < kMostStages) {
    barriers.full[threadIdx.x].init(kWarpSize + 1);
    barriers.empty[threadIdx.x].init(kWarpgroupThreads * task.panels);
    if (threadIdx.x == 0) barriers.received.init(1);
    fence_async();
  }
  const bool prefetches = is_producer && uniform_warp() % 4 == 0;
  if (prefetches && number < p.likely_experts) {
    task.prefetch(p, /*expert=*/number, is_dense ? ring.stages : task.slabs);
  }
  __syncthreads();
  // A dense layer has no plan to wait for.
  const bool waits_late = is_dense || p.starts_early;
  if (!waits_late) begin_kernel();
  task.block = find_block(p, routes, number * (kN / kStreamedTile));
  if (task.block.expert < 0 && blockIdx.x > 0) return;
  if (prefetches && p.starts_early && task.block.expert >= 0) {
    task.prefetch(p, task.block.expert, ring.stages);
  }
  if (waits_late && (!is_producer || task.block.expert < 0)) begin_kernel();
  if (task.block.expert < 0) return;

  PanelProduct<Variant, kN> product(p, ring, task, memory, barriers);
  const bool has_panel = warpgroup < task.panels;
  if (is_producer) {
    produce<kN>(p, ring, task, memory, barriers, waits_late);
  } else if (has_panel) {
    product.multiply();
  }
  if (p.schedule.cluster_blocks == 1) {
    if (has_panel) product.write();
    return;
  }
  announce_barriers_to_cluster();
  wait_for_cluster();
  if (has_panel) product.share_and_write();
}

template <class Variant>
void launch_variant(const Projection& p, const Routes& routes, const Context& context) {
  const Ring ring(p);
  const Schedule& s = p.schedule;
  const int units = ceil_div(s.task_panels * s.tile / 8, s.cluster_blocks) * s.cluster_blocks;
  const int bytes =
      max(ring.stages * ring.stage_bytes, s.cluster_blocks > 1 ? units * kUnitBytes : 0);
  const Threads threads(s.task_panels * kWarpgroupThreads + ring.producers * kWarpSize,
                        bytes + kSwizzleAlignment, s.cluster_blocks);
  const auto run = [&](auto kernel) {
    launch(kernel, p.plan.blocks * ring.across * s.cluster_blocks, threads, context, p, routes,
           ring);
  };
  if (s.tile == 8) return run(multiply_panels<Variant, 8>);
  if (s.tile == 16) return run(multiply_panels<Variant, 16>);
  if (s.tile == 32) return run(multiply_panels<Variant, 32>);
  run(multiply_panels<Variant, kMostPanelTile>);
}

}  // namespace

void project_panel_wgmma(const Projection& p, const Routes& routes, const Context& context) {
  with_format(NvidiaFormats{}, p.format, [&](auto format) {
    if constexpr (has_panel_kernel(decltype(format)::kFormat)) {
      with_slab_variant<decltype(format)>(
          p, [&](auto variant) { launch_variant<decltype(variant)>(p, routes, context); });
    }
  });
}

}  // namespace opyard::nvidia
