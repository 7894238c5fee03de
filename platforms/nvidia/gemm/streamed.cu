// The projection for a few routes an expert on Hopper, where only the weights' bandwidth counts.
//
// Each warp works alone on a panel, and keeps a few slabs in flight in a ring of its own.

#include "platforms/nvidia/gemm/projection.h"
#include "platforms/nvidia/gemm/slab.h"
#include "platforms/nvidia/ptx_hopper.h"

namespace opyard::nvidia {
namespace {

constexpr int kStages = 2, kRegisters = 128;
constexpr int kRowBytes = 2 * kSlab + 16;  // padded, against bank conflicts
constexpr int kTokenBytes = kStreamedTile * kRowBytes;
constexpr int kSumBytes = 4 * kWarpSize * sizeof(float4);  // of a warp
constexpr int kOverHalfOfShared = 115 << 10;

struct Barriers {
  Barrier full[kStreamedWarps][kStages];
  Barrier joined;  // by the cluster's other blocks, whose sums land behind the rings
};

// A block of routes, as one lane sees it.
struct Block {
  int32_t expert, route;  // -1 if the block is empty; the route of token lane / 4
  float share = 1;
  bool dropped = false;
};

// Other warps wait for a dropped route's sums, so its warp runs all the same.
__device__ Block lone_route(const Projection& p, const Routes& routes, int32_t route) {
  const float share = float_at(routes.shares.data, routes.shares.dtype, route);
  const int32_t expert = routes.expert(route);
  return {max(expert, 0), lane() < 4 ? route : p.routes, share, expert < 0};
}

__device__ Block find_block(const Projection& p, const Routes& routes, int number) {
  const int place = number * kStreamedTile + lane() / 4;
  if (p.schedule.planned) return {p.plan.block_experts[number], p.plan.sorted[place]};
  if (!routes.topk_ids.present) return {0, min(place, p.routes)};

  // Block b is route b and the next ones of its expert, unless an earlier block took it.
  const int32_t mine = lane() < p.routes ? routes.expert(lane()) : -1;
  const int32_t expert = __shfl_sync(~0u, mine, number);
  const uint32_t same = __ballot_sync(~0u, mine == expert);
  uint32_t later = same >> number << number;
  const bool taken = __popc(same ^ later) % kStreamedTile;
  for (int token = 1; token < kStreamedTile; ++token) later &= later - (token <= lane() / 4);
  return {taken ? -1 : expert, later ? __ffs(later) - 1 : p.routes};
}

// A short job leaves room for other blocks.
__host__ __device__ int ring_bytes(const Projection& p, const Share& share) {
  return (share.panels * p.slabs > share.parts ? kStages : 1) * (kTokenBytes + p.slab_bytes);
}

template <class T, int kBit, bool kWholeSlabs>
class Stream {
 public:
  __device__ Stream(const Projection& p, const Share& share, Barriers& barriers, int warp)
      : p_(p),
        share_(share),
        full_(barriers.full[threadIdx.x / kWarpSize]),
        joined_(barriers.joined),
        split_(warp % share.splits),
        panel_(warp / share.splits * share.panels) {
    // Aligned to only 16 bytes, bulk copies lose a tenth of the bandwidth.
    extern __shared__ __align__(128) char memory[];
    ring_ = memory + threadIdx.x / kWarpSize * ring_bytes(p, share);
    const int part = split_ % share.parts;
    begin_ = p.slabs * part / share.parts, end_ = p.slabs * (part + 1) / share.parts;
    count_ = (end_ - begin_) * min(share.panels, int(p.weights.count) - panel_);
    if (lane() < kStages) full_[lane()].init(1);
    if (threadIdx.x == 0) joined_.init(1);
    fence_async();
    if (share.blocks > 1) announce_barriers_to_cluster();
    __syncwarp();
  }

  // L2 is coherent, so this need not wait for whatever may still be writing the weights.
  __device__ void prefetch(int32_t expert) const {
    if (count_ > 0 && elect_one()) prefetch_to_l2(weights_of(expert), p_.slab_bytes);
  }

  __device__ void run(const Block& block) {
    const char* weights = weights_of(block.expert);
    const auto fetch_weights = [&](int number, int stage) {
      if (number < count_ && elect_one()) {
        full_[stage].arrive_and_expect(p_.slab_bytes);
        full_[stage].copy_bulk(ring_ + stage * stage_bytes() + kTokenBytes,
                               weights + int64_t{number} * p_.slab_bytes, p_.slab_bytes,
                               /*read_once=*/true);
      }
    };
    const uint16_t* row = p_.rows.of(block.route) + lane() % 4 * 8;
    int next_slab = begin_;
    const auto fetch_tokens = [&](int number, int stage) {
      char* to = ring_ + stage * stage_bytes() + lane() / 4 * kRowBytes + lane() % 4 * 16;
      if (number < count_ && block.route < p_.routes) {
        for (int i = 0; i < 4; ++i) copy_async(to + i * 64, row + next_slab * kSlab + i * 32);
      }
      commit_copies();
      if (++next_slab == end_) next_slab = begin_;
    };

    for (int stage = 0; stage < kStages; ++stage) fetch_weights(stage, stage);
    // A cluster's short job is all latency, so the rest of it starts at once.
    if (share_.blocks > 1 && count_ <= 2 * kStages && count_ > kStages && elect_one())
      prefetch_to_l2(weights + kStages * p_.slab_bytes, (count_ - kStages) * p_.slab_bytes);
    p_.wait_for_rows();
    for (int stage = 0; stage < kStages; ++stage) fetch_tokens(stage, stage);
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
      // Any sooner, the next kernel's weights would hold a small job up.
      if (number + kStages + (share_.blocks > 1 ? 1 : 2) >= count_) let_next_kernel_start();
      if (++slab < end_) continue;
      finish_panel(block);
      slab = begin_;
    }
  }

 private:
  using Reader = StripReader<T, kBit, kWholeSlabs>;

  __device__ int stage_bytes() const { return kTokenBytes + p_.slab_bytes; }

  // A panel's records follow those of the one before it, so the stream never jumps.
  __device__ const char* weights_of(int32_t expert) const {
    return reinterpret_cast<char*>(&p_.weights.record(expert, panel_, 0)) +
           int64_t{begin_} * p_.slab_bytes;
  }

  // The MMAs sum q - z, which is exact, and their sums are scaled in float32.
  __device__ void accumulate(char* stage) {
    uint32_t tokens[4][4];
    for (int i = 0; i < 4; ++i)
      load_matrices(tokens[i], stage + lane() % 8 * kRowBytes + lane() / 8 * 16 + i * 64);
#pragma unroll
    for (int strip = 0; strip < 2; ++strip) {
      const Reader reader(p_, stage + kTokenBytes, strip);
      typename Reader::Quarter q;
      float partial[2][4] = {};
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter) {
        reader.read(quarter, q);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          uint32_t a[4];
          q.template decode<false>(i % 2, i / 2, a);
          mma<T>(partial[i % 2], a, tokens[quarter][i / 2 * 2], tokens[quarter][i / 2 * 2 + 1]);
        }
        for (int i = 0; i < 8 && (quarter == 3 || !kWholeSlabs); ++i) {
          sums_[strip][i] += partial[i / 4][i % 4] * widen<T>(q.scales[i / 2]);
          partial[i / 4][i % 4] = 0;
        }
      }
    }
  }

  // The first of the warps that split a panel adds up their sums, in a fixed order: in each block,
  // then across the cluster. They have no further panel, so their rings are free.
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
    const int here = share_.splits / share_.blocks, ring = ring_bytes(p_, share_);
    for (int i = 0; i < 4; ++i) *place(ring_, i) = mine(i);
    if (share_.blocks > 1) wait_for_cluster();
    __syncthreads();
    if (split_ % here) return;
    for (int warp = 1; warp < here; ++warp) add(ring_ + warp * ring);
    if (share_.blocks == 1) return;

    const auto inbox = [&](int block) { return ring_ + here * ring + (block - 1) * kSumBytes; };
    if (split_) {
      for (int i = 0; i < 4; ++i)
        joined_.send_to_first_block(place(inbox(split_ / here), i), mine(i));
      return;
    }
    if (lane() == 0) joined_.arrive_and_expect((share_.blocks - 1) * kSumBytes);
    joined_.wait(0);
    for (int block = 1; block < share_.blocks; ++block) add(inbox(block));
  }

  __device__ void finish_panel(const Block& block) {
    for (int i = 0; i < 16; ++i) {
      sums_[i / 8][i % 8] = block.dropped ? 0 : sums_[i / 8][i % 8] * block.share;
    }
    if (share_.splits > 1) join();
    if (split_) return;
    const int32_t routes[] = {__shfl_sync(~0u, block.route, lane() % 4 * 8),
                              __shfl_sync(~0u, block.route, lane() % 4 * 8 + 4)};
#pragma unroll
    for (int strip = 0; strip < 2; ++strip) {
      float (&s)[8] = sums_[strip];
      p_.with_writer<T, 2>(panel_, first_column(strip, lane() / 4), swaps(lane() / 4),
                           [&](auto write) {
                             for (int i = 0; i < 2; ++i)
                               write(routes[i], {{s[i], s[2 + i]}, {s[4 + i], s[6 + i]}});
                           });
      for (float& sum : s) sum = 0;
    }
    ++panel_;
  }

  const Projection& p_;
  const Share& share_;
  Barrier* const full_;
  Barrier& joined_;
  const int32_t split_;
  int32_t panel_, begin_, end_, count_;  // the slabs that this warp takes of each panel, and of all
  char* ring_;
  float sums_[2][8] = {};  // of each strip's two tiles
};

// `across` thread blocks serve a block of routes.
template <class S>
__global__ __maxnreg__(kRegisters) void streamed(const __grid_constant__ Projection p,
                                                 const __grid_constant__ Routes routes,
                                                 const __grid_constant__ Share share,
                                                 uint32_t across, bool hastens_next) {
  __shared__ Barriers barriers;
  const uint32_t number = blockIdx.x / across;
  const int warp = (blockIdx.x % across * blockDim.x + threadIdx.x) / kWarpSize;
  S stream(p, share, barriers, warp);
  if (!routes.topk_ids.present && number == 0) stream.prefetch(0);
  if (!p.starts_early) wait_for_last_kernel();
  if (hastens_next) let_next_kernel_start();
  const Block block = routes.shares.present
                          ? lone_route(p, routes, warp % share.splits / share.parts)
                          : find_block(p, routes, number);
  if (block.expert >= 0) {
    stream.run(block);
  } else if (blockIdx.x == 0) {
    p.wait_for_rows();  // or this kernel could end before the one that it follows
  }
}

}  // namespace

void project_streamed(const Projection& p, const Routes& routes, const Context& context) {
  const int64_t busy = routes.topk_ids.present ? lesser(p.routes, routes.experts) : p.plan.blocks;
  const Gpu gpu = gpu_at(context.device.index);
  const bool sums = routes.shares.present;
  const Share share =
      sums ? Share{p.routes, 1, 1, p.routes} : share_for(busy * p.weights.count, p.slabs, gpu);
  const int warps = share.splits < 3 ? 4 : share.splits / share.blocks;
  const uint32_t across = ceil_div(ceil_div(p.weights.count, share.panels) * share.splits, warps);
  const int64_t blocks = (sums ? 1 : p.plan.blocks) * across;
  // The next kernel may start at once, unless this is one wave of a few tokens' experts.
  const bool hastens_next = !routes.topk_ids.present || p.schedule.planned ||
                            blocks * warps > kResidentWarps * gpu.multiprocessors;
  with_variant<0, 1>(p.dtype, p.bit, p.group_size == kSlab, [&](auto type, auto bit, auto whole) {
    using S = Stream<decltype(type), bit(), bool(whole())>;
    int bytes = warps * ring_bytes(p, share) + (share.blocks - 1) * kSumBytes;
    // Or two blocks could share a multiprocessor while others stand idle.
    if (sums && across <= uint32_t(gpu.multiprocessors)) bytes = max(bytes, kOverHalfOfShared);
    launch(streamed<S>, blocks, {warps * kWarpSize, bytes, share.blocks}, context, p, routes, share,
           across, hastens_next);
  });
}

}  // namespace opyard::nvidia
