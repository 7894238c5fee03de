// The projection for a few routes an expert on Hopper, where only the weights' bandwidth counts.
//
// Each warp works alone on a panel. It has a ring of stages in shared memory, each with one slab of
// the weights and of the tokens, and fetches into one stage while it multiplies another.

#include "platforms/nvidia/gemm/route_block.h"
#include "platforms/nvidia/gemm/slab_products.h"
#include "platforms/nvidia/ptx_hopper.h"
#include "platforms/nvidia/spread.h"

namespace opyard::nvidia {
namespace {

constexpr int kStages = 2, kRegisters = 128;
constexpr int kRowBytes = 2 * kSlab + 16;  // padded, against bank conflicts
constexpr int kTokenBytes = kStreamedTile * kRowBytes;
constexpr int kSumBytes = 4 * kWarpSize * sizeof(float4);  // of a warp
constexpr int kLeastWarps = 4;                             // in a thread block

struct Barriers {
  Barrier full[kStreamedWarps][kStages];
  Barrier joined;  // by the cluster's other thread blocks, whose sums land behind the rings
};

// A job of one slab needs one stage, which leaves room for more thread blocks.
__host__ __device__ int ring_bytes(const Projection& p, const WarpSplit& split) {
  const bool has_one_slab = split.panels_per_warp * p.slabs <= split.parts;
  return (has_one_slab ? 1 : kStages) * (kTokenBytes + p.slab_bytes);
}

// One warp's job. `Product` is one of those in slab_products.h.
template <class T, class Product>
class Stream {
 public:
  __device__ Stream(const Projection& p, const WarpSplit& split, Barriers& barriers, int warp)
      : p_(p),
        split_(split),
        full_(barriers.full[threadIdx.x / kWarpSize]),
        joined_(barriers.joined),
        rank_(warp % split.warps_per_panel),
        panel_(warp / split.warps_per_panel * split.panels_per_warp) {
    // Aligned to only 16 bytes, bulk copies lose a tenth of the bandwidth.
    extern __shared__ __align__(128) char memory[];
    ring_ = memory + threadIdx.x / kWarpSize * ring_bytes(p, split);
    const int part = rank_ % split.parts;
    begin_ = p.slabs * part / split.parts;
    end_ = p.slabs * (part + 1) / split.parts;
    count_ = (end_ - begin_) * min(split.panels_per_warp, int(p.weights.count) - panel_);
    if (lane() < kStages) full_[lane()].init(1);
    if (threadIdx.x == 0) joined_.init(1);
    fence_async();
    if (in_cluster()) announce_barriers_to_cluster();
    __syncwarp();
  }

  __device__ void prefetch(int32_t expert, int most_slabs) const {
    // The last slab of a row may be short.
    const int bytes = min(end_ - begin_, most_slabs) * p_.slab_bytes - p_.overlap_bytes;
    if (count_ > 0 && elect_one()) prefetch_to_l2(weights_of(expert), bytes);
  }

  __device__ void run(const RouteBlock& block) {
    const uint8_t* weights = weights_of(block.expert);
    int weights_slab = begin_;
    const auto fetch_weights = [&](int number, int stage) {
      if (number < count_ && elect_one()) {
        full_[stage].arrive_and_expect(p_.slab_bytes);
        full_[stage].copy_bulk(ring_ + stage * stage_bytes() + kTokenBytes, weights, p_.slab_bytes,
                               /*read_once=*/true);
      }
      if (++weights_slab == end_) weights_slab = begin_;
      weights += p_.slab_bytes - (is_last(weights_slab) ? p_.overlap_bytes : 0);
    };
    // A quad copies its route's row, 16 bytes for each lane at each turn.
    const uint16_t* row = p_.rows.of(block.route) + lane() % 4 * 8;
    int next_slab = begin_;
    const auto fetch_tokens = [&](int number, int stage) {
      char* to = ring_ + stage * stage_bytes() + lane() / 4 * kRowBytes + lane() % 4 * 16;
      if (number < count_ && block.route < p_.routes) {
        const int overlap = is_last(next_slab) ? p_.overlap : 0;
        const uint16_t* from = row + (next_slab * kSlab - overlap);
        for (int i = 0; i < 4; ++i) {
          copy_async_or_zero(to + i * 64, from + i * 32, lane() % 4 * 8 + i * 32 >= overlap);
        }
      }
      commit_copies();
      if (++next_slab == end_) next_slab = begin_;
    };

    for (int stage = 0; stage < kStages; ++stage) fetch_weights(stage, stage);
    // A cluster's short job is all latency, so the rest of it starts at once.
    if (in_cluster() && count_ <= 2 * kStages && count_ > kStages && elect_one()) {
      prefetch_to_l2(weights, (count_ - kStages) * p_.slab_bytes - p_.overlap_bytes);
    }
    if (p_.out.bias && rank_ == 0 && count_ > 0) {
      p_.out.prefetch_biases<T>(block.expert, panel_ * kGateWidth + lane());
    }
    p_.wait_for_rows();
    for (int stage = 0; stage < kStages; ++stage) fetch_tokens(stage, stage);
    // If the next kernel started any sooner, its weights would hold a small job up.
    const int slabs_beside_next = kStages + (in_cluster() ? 1 : 2);
#pragma unroll 1
    for (int number = 0, slab = begin_; number < count_; ++number) {
      const int stage = uint32_t(number) % kStages;
      wait_for_copies<kStages - 1>();
      __syncwarp();
      full_[stage].wait(uint32_t(number) / kStages % 2);
      accumulate(ring_ + stage * stage_bytes());
      __syncwarp();
      fetch_weights(number + kStages, stage);
      fetch_tokens(number + kStages, stage);
      if (number + slabs_beside_next >= count_) let_next_kernel_start();
      if (++slab == end_) {
        finish_panel(block);
        slab = begin_;
      }
    }
  }

 private:
  __device__ bool in_cluster() const { return split_.cluster_blocks > 1; }
  __device__ bool is_last(int slab) const { return slab == p_.slabs - 1; }
  __device__ int stage_bytes() const { return kTokenBytes + p_.slab_bytes; }

  // A panel's records follow those of the one before it, so the stream never jumps.
  __device__ const uint8_t* weights_of(int32_t expert) const {
    const int overlap_bytes = is_last(begin_) ? p_.overlap_bytes : 0;
    return p_.weights.address(expert, panel_) + (int64_t{begin_} * p_.slab_bytes - overlap_bytes);
  }

  __device__ void accumulate(char* stage) {
    SlabTokens tokens;
    for (int i = 0; i < 4; ++i) {
      load_matrices(tokens[i], stage + lane() % 8 * kRowBytes + lane() / 8 * 16 + i * 64);
    }
    Product::add(p_, stage + kTokenBytes, tokens, sums_);
  }

  // The first of the warps that split a panel adds up their sums, in a fixed order: in each thread
  // block, then across the cluster. They have no further panel, so their rings are free.
  __device__ void join() {
    const auto place = [](char* sums, int i) {
      return reinterpret_cast<float4*>(sums) + i * kWarpSize + lane();
    };
    const auto mine = [&](int i) {
      const float* four = sums_[i / 2] + i % 2 * 4;
      return float4{four[0], four[1], four[2], four[3]};
    };
    const auto add = [&](char* sums) {
      for (int i = 0; i < 4; ++i) {
        const float4 theirs = *place(sums, i);
        for (int j = 0; j < 4; ++j) sums_[i / 2][i % 2 * 4 + j] += (&theirs.x)[j];
      }
    };
    const int warps_here = split_.warps_per_panel / split_.cluster_blocks;
    const int ring = ring_bytes(p_, split_);
    for (int i = 0; i < 4; ++i) *place(ring_, i) = mine(i);
    if (in_cluster()) wait_for_cluster();
    __syncthreads();
    if (rank_ % warps_here != 0) return;
    for (int warp = 1; warp < warps_here; ++warp) add(ring_ + warp * ring);
    if (!in_cluster()) return;

    const auto inbox = [&](int block) {
      return ring_ + warps_here * ring + (block - 1) * kSumBytes;
    };
    if (rank_ > 0) {
      for (int i = 0; i < 4; ++i) {
        joined_.send(/*block=*/0, place(inbox(rank_ / warps_here), i), mine(i));
      }
      return;
    }
    if (lane() == 0) joined_.arrive_and_expect((split_.cluster_blocks - 1) * kSumBytes);
    joined_.wait(0);
    for (int block = 1; block < split_.cluster_blocks; ++block) add(inbox(block));
  }

  __device__ void add_biases(int32_t expert, int strip, float (&sums)[8]) const {
    for (int tile = 0; tile < 2; ++tile) {
      const int column = strip_column(strip, lane() / 4, /*lane_column=*/2 * tile);
      const float2 biases = p_.out.biases_of<T>(expert, panel_ * kGateWidth + column);
      for (int i = 0; i < 4; ++i) sums[4 * tile + i] += i < 2 ? biases.x : biases.y;
    }
  }

  __device__ void finish_panel(const RouteBlock& block) {
    for (auto& strip_sums : sums_) {
      for (float& sum : strip_sums) sum = block.dropped ? 0 : sum * block.routing_weight;
    }
    if (split_.warps_per_panel > 1) join();
    if (rank_ != 0) return;
    // Lane t of each quad has the sums of routes 2t and 2t + 1, whose numbers those quads hold.
    const int32_t routes[] = {__shfl_sync(~0u, block.route, lane() % 4 * 8),
                              __shfl_sync(~0u, block.route, lane() % 4 * 8 + 4)};
#pragma unroll
    for (int strip = 0; strip < 2; ++strip) {
      float (&s)[8] = sums_[strip];
      const int quad = lane() / 4;
      if (p_.out.bias) add_biases(block.expert, strip, s);
      p_.with_writer<T, 2, /*kCanClamp=*/true>(
          panel_, first_column(strip, quad), swaps(quad), [&](auto write) {
            for (int i = 0; i < 2; ++i) write(routes[i], {{s[i], s[2 + i]}, {s[4 + i], s[6 + i]}});
          });
      for (float& sum : s) sum = 0;
    }
    ++panel_;
  }

  const Projection& p_;
  const WarpSplit& split_;
  Barrier* const full_;
  Barrier& joined_;
  const int32_t rank_;  // among the warps of its panel
  int32_t panel_;
  int32_t begin_, end_, count_;  // the slabs that this warp takes of each panel, and of all
  char* ring_;
  PanelSums sums_ = {};
};

// `across` thread blocks serve a block of routes.
template <class Job>
__global__ __maxnreg__(kRegisters) void streamed(const __grid_constant__ Projection p,
                                                 const __grid_constant__ Routes routes,
                                                 const __grid_constant__ WarpSplit split,
                                                 uint32_t across, bool hastens_next) {
  __shared__ Barriers barriers;
  const uint32_t number = blockIdx.x / across;
  const int warp = (blockIdx.x % across * blockDim.x + threadIdx.x) / kWarpSize;
  Job job(p, split, barriers, warp);
  if (number < p.likely_experts) job.prefetch(number, routes.topk_ids.present ? p.slabs : 1);
  if (!p.starts_early) {
    wait_for_last_kernel();
    if (hastens_next) let_next_kernel_start();
  }
  const RouteBlock block = routes.routing_weights.present
                               ? lone_route(p, routes, warp % split.warps_per_panel)
                               : find_block(p, routes, number);
  if (block.expert >= 0) {
    job.run(block);
  } else if (blockIdx.x == 0) {
    p.wait_for_rows();  // or this kernel could end before the one that it follows
  }
}

}  // namespace

template <class Format>
void project_streamed(const Projection& p, const Routes& routes, const Context& context) {
  const Gpu gpu = gpu_at(context.device.index);
  const bool is_dense = !routes.topk_ids.present, is_lone_token = routes.routing_weights.present;
  const int64_t busy_blocks = is_dense ? p.plan.blocks : lesser(p.routes, routes.experts);
  const WarpSplit split = is_lone_token ? lone_token_split(p.routes)
                                        : warp_split(busy_blocks * p.weights.count, p.slabs, gpu);

  // A thread block holds the warps of several panels, or all or some of those of one.
  const int warps = 2 * split.warps_per_panel <= kLeastWarps
                        ? kLeastWarps
                        : split.warps_per_panel / split.cluster_blocks;
  const int64_t all_warps =
      ceil_div(p.weights.count, split.panels_per_warp) * split.warps_per_panel;
  const uint32_t across = ceil_div(all_warps, warps);
  const int64_t thread_blocks = (is_lone_token ? 1 : p.plan.blocks) * across;

  int shared_bytes = warps * ring_bytes(p, split) + (split.cluster_blocks - 1) * kSumBytes;
  const bool has_long_jobs = is_dense && p.slabs > kWorthwhileSlabs * split.parts;
  if ((is_lone_token || has_long_jobs) && thread_blocks <= gpu.multiprocessors) {
    shared_bytes = max(shared_bytes, shared_bytes_to_spread(thread_blocks, gpu));
  }
  // The next kernel may start at once, unless this is one wave of a few tokens' experts.
  const bool is_one_wave = thread_blocks * warps <= kResidentWarps * gpu.multiprocessors;
  const bool hastens_next = is_dense || p.schedule.planned || !is_one_wave;
  const auto run = [&](auto type, auto product) {
    launch(streamed<Stream<decltype(type), decltype(product)>>, thread_blocks,
           {warps * kWarpSize, shared_bytes, split.cluster_blocks}, context, p, routes, split,
           across, hastens_next);
  };
  if constexpr (Format::kFormat == opyard::Format::fp8) {
    if (p.rounds_to_fp8) {
      return with_half_type(p.dtype,
                            [&](auto type) { run(type, Fp8Product<Format, decltype(type)>{}); });
    }
  }
  with_slab_variant<Format>(p, [&](auto variant) {
    using Variant = decltype(variant);
    run(typename Variant::T{}, DecodedProduct<Variant>{});
  });
}

template void project_streamed<OPYARD_FORMAT>(const Projection&, const Routes&, const Context&);

}  // namespace opyard::nvidia
