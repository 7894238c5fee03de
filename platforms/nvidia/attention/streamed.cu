// Attention for a few rows of each sequence on Hopper, where only latency and bandwidth count.
//
// Each warp takes its own chunks of 16 keys, straight from memory into the operands of `mma`, and
// keeps its own softmax. A dot product may take the channels in any order, so every load can be 16
// bytes. With g = lane / 4, t = lane % 4, and ' for a transpose:
//
//   scores = queries keys'    a lane loads channels 8t.. of every 32, of row g and keys g, g + 8
//   sums' = values' weights'  a lane loads channels 8g.. of every 64, of keys 2t, 2t + 1, 2t + 8
//                             and 2t + 9, whose weights for row g it has just computed
//
// The warps then merge their results in shared memory, and so do the blocks of a cluster.

#include "platforms/nvidia/attention/attention.h"
#include "platforms/nvidia/attention/base2_softmax.h"
#include "platforms/nvidia/ptx_hopper.h"

namespace opyard::nvidia {
namespace {

constexpr int kStreamWarps = kStreamedRows;  // so that each warp can merge one row
constexpr int kRoundKeys = kStreamWarps * kChunkKeys;

// Four numbers of a row that are not yet divided by their total, with that row's softmax.
struct RowPart {
  float4 sums;
  Base2Softmax softmax;
  float rounded_total;  // of the rounded weights, so that equal values come out unchanged

  __device__ float4 totals() const { return {softmax.peak, softmax.total, rounded_total, 0}; }
};

template <int kWidth>
struct SharedRow {
  float4 sums[kWidth / 4];
  float4 totals;
};

template <int kMost, int kWidth>
__device__ __forceinline__ RowPart merged(const SharedRow<kWidth>* rows, int count, int cell) {
  RowPart all{};
  float4 totals[kMost], sums[kMost];
#pragma unroll
  for (int i = 0; i < kMost; ++i) {
    totals[i] = i < count ? rows[i].totals : all.totals();
    sums[i] = i < count ? rows[i].sums[cell] : all.sums;
  }
#pragma unroll
  for (const float4& each : totals) all.softmax.peak = fmaxf(all.softmax.peak, each.x);
#pragma unroll
  for (int i = 0; i < kMost; ++i) {
    const float weight = quick_exp2(totals[i].x - all.softmax.offset());
    all.softmax.total += weight * totals[i].y;
    all.rounded_total += weight * totals[i].z;
    for (int j = 0; j < 4; ++j) (&all.sums.x)[j] += weight * (&sums[i].x)[j];
  }
  return all;
}

template <class T, int kWidth>
class KeyStream {
  static constexpr int kKeyLoads = kWidth / 32, kValueLoads = kWidth / 64;  // of one key
  static constexpr int kCells = kWidth / 4, kRowBytes = kWidth * sizeof(T);

 public:
  struct Shared {
    uint4 queries[kStreamWarps][kKeyLoads][kWarpSize];  // they do not fit in registers
    SharedRow<kWidth> of_warp[kStreamedRows][kStreamWarps];
    // Row r is merged by block r % blocks, which receives every block's part of that row here.
    SharedRow<kWidth> inbox[kStreamedRows + kMostClusterBlocks - 1];
    Barrier received[kStreamedRows];
  };

  __device__ KeyStream(const AttentionLaunch& call, const AttentionTask& task, Shared& shared)
      : call_(call), a_(call.attention), task_(task), shared_(shared) {}

  // The work that can overlap the previous kernel. What it reads of the block table is a guess.
  __device__ void prepare() {
    // Rows past the tile's last are computed like the last, and never written.
    const int r = min(quad(), task_.rows - 1);
    const QueryRow row = task_.row(r);
    query_ = reinterpret_cast<const uint4*>(a_.query.row<T>(row.token, row.head)) + quad_lane();
    if (a_.sinks) prefetch_line_to_l2(a_.sinks);
    const KeyRange visible = task_.visible_to(r);
    first_visible_ = max(visible.first, task_.keys.first);
    end_visible_ = min(visible.end, task_.keys.end);
    first_wanted_ = uniform(task_.keys.first);
    end_wanted_ = uniform(task_.keys.first < task_.keys.end ? task_.keys.end : 0);
    first_ = (first_wanted_ / kChunkKeys + warp_) * kChunkKeys;
    pages_ = task_.pages();
    page_ = uniform(page_of(first_));
    next_page_ = page_of(first_ + kRoundKeys);
    prefetch(page_, first_);
    prefetch(next_page_, first_ + kRoundKeys);
    locate(page_, first_);
    compute_now(query_, key_chunk_, value_chunk_, first_visible_, end_visible_);
  }

  // Starts the first loads, and returns whether `prepare` guessed the first page correctly.
  __device__ bool start() {
    for (int i = 0; i < kKeyLoads; ++i) copy_async(&my_queries(i), query_ + 4 * i);
    const int32_t page = page_of(first_);
    next_page_ = page_of(first_ + kRoundKeys);
    if (exists(page_)) {
      load_keys();
      load_values(first_);
    }
    return page == page_;
  }

  __device__ void run() {
    if (a_.sinks && warp_ == 0) {
      // The lanes of a quad each hold a share of the totals, so only one counts the sink.
      softmax_ = {task_.sink_of(min(quad(), task_.rows - 1)) * kLog2E,
                  quad_lane() == 0 ? 1.f : 0.f};
      rounded_total_ = softmax_.total;
    }
    wait_for_all_copies();
#pragma unroll 1
    while (first_ < end_wanted_) {
      next_page_ = uniform(next_page_);
      // The next chunk's loads each start as soon as their registers are free.
      const uint32_t next = first_ + kRoundKeys;
      float scores[4];
      score(scores);
      if (exists(next_page_)) {
        locate(next_page_, next);
        load_keys();
      }
      if (exists(page_)) {
        uint32_t weights[2];
        weigh(scores, weights);
        add_values(weights);
      }
      if (exists(next_page_)) load_values(next);
      first_ = next;
      page_ = next_page_;
      next_page_ = page_of(next + kRoundKeys);
    }
    leave_in_shared_memory();
    __syncthreads();
    finish_row(warp_);
  }

 private:
  __device__ static int quad() { return lane() / 4; }
  __device__ static int quad_lane() { return lane() % 4; }
  // The keys of a chunk whose scores and values this lane has.
  __device__ static int my_key(int i) { return 2 * quad_lane() + i % 2 + i / 2 * 8; }

  __device__ uint4& my_queries(int i) const { return shared_.queries[warp_][i][lane()]; }

  __device__ int32_t page_of(uint32_t key) const {
    return key < end_wanted_ ? pages_[a_.by_page_size.quotient(key)] : -1;
  }
  __device__ bool exists(int32_t page) const { return page >= 0 && page < a_.keys.pages; }

  __device__ static const T* key_of(const T* chunk, const PagedHeads& cache, uint32_t key) {
    return chunk + key * uint32_t(cache.token_stride);
  }
  __device__ const T* chunk_of(const PagedHeads& cache, int32_t page, uint32_t first) const {
    const T* start = cache.row<T>({uint32_t(page), 0}, task_.kv_head);
    return start + uint64_t{a_.by_page_size.remainder(first)} * uint32_t(cache.token_stride);
  }
  __device__ void locate(int32_t page, uint32_t first) {
    key_chunk_ = chunk_of(a_.keys, page, first);
    value_chunk_ = chunk_of(a_.values, page, first);
  }

  // Half of the lanes take the keys, and half the values.
  __device__ void prefetch(int32_t page, uint32_t first) const {
    if (!exists(page)) return;
    const T* keys = key_of(chunk_of(a_.keys, page, first), a_.keys, lane() % kChunkKeys);
    const T* values = key_of(chunk_of(a_.values, page, first), a_.values, lane() % kChunkKeys);
    for (int at = 0; at < kWidth; at += kLineBytes / sizeof(T)) {
      prefetch_line_to_l2((lane() < kChunkKeys ? keys : values) + at);
    }
  }

  __device__ void load_keys() {
#pragma unroll
    for (int i = 0; i < 2 * kKeyLoads; ++i) {
      const int half = i / kKeyLoads, run = i % kKeyLoads;
      keys_[half][run] = load_once<kRowBytes>(key_of(key_chunk_, a_.keys, 8 * half + quad()) +
                                              8 * quad_lane() + 32 * run);
    }
  }

  // Keys outside the task load the nearest value inside it. Their weights are 0, but their own
  // values could be NaN, and 0 * NaN is NaN.
  __device__ void load_values(uint32_t first) {
    const int first_wanted = first_wanted_ - first, last_wanted = end_wanted_ - 1 - first;
#pragma unroll
    for (int i = 0; i < 4 * kValueLoads; ++i) {
      const int key = min(max(my_key(i / kValueLoads), first_wanted), last_wanted),
                run = i % kValueLoads;
      values_[i / kValueLoads][run] =
          load_once<kRowBytes>(key_of(value_chunk_, a_.values, key) + 8 * quad() + 64 * run);
    }
  }

  // The queries are the first eight of mma's 16 rows, and the rest are zeros.
  __device__ void score(float (&scores)[4]) const {
    float products[2][4] = {};
#pragma unroll
    for (int run = 0; run < kKeyLoads; ++run) {
      const uint4 query = my_queries(run);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const uint4& key = keys_[half][run];
        mma<T>(products[half], {query.x, 0, query.y, 0}, key.x, key.y);
        mma<T>(products[half], {query.z, 0, query.w, 0}, key.z, key.w);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t key = first_ + my_key(i);
      const bool is_visible = first_visible_ <= key && key < end_visible_;
      scores[i] = is_visible ? products[i / 2][i % 2] * (a_.scale * kLog2E) : -INFINITY;
    }
  }

  __device__ void weigh(const float (&scores)[4], uint32_t (&weights)[2]) {
    float peak = fmaxf(fmaxf(scores[0], scores[1]), fmaxf(scores[2], scores[3]));
    peak = fmaxf(peak, shuffle_xor(peak, 1));
    peak = fmaxf(peak, shuffle_xor(peak, 2));
    const float factor = softmax_.raise_peak(peak);
    rounded_total_ *= factor;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float first = quick_exp2(__fsub_rn(scores[2 * half], softmax_.offset()));
      const float second = quick_exp2(__fsub_rn(scores[2 * half + 1], softmax_.offset()));
      weights[half] = round_pair<T>(first, second);
      softmax_.total += first + second;
      rounded_total_ += widen<T>(weights[half]) + widen<T>(weights[half] >> 16);
    }
    // This lane's sums belong to rows 2t and 2t + 1, whose factors are in other lanes.
    const float factors[] = {__shfl_sync(~0u, factor, 8 * quad_lane()),
                             __shfl_sync(~0u, factor, 8 * quad_lane() + 4)};
#pragma unroll
    for (int i = 0; i < 16 * kValueLoads; ++i) sums_[i / 4][i % 4] *= factors[i % 2];
  }

  // Each word of a load has two channels, which become mma's rows g and g + 8.
  __device__ void add_values(const uint32_t (&weights)[2]) {
    constexpr uint32_t kLowHalves = 0x5410, kHighHalves = 0x7632;
#pragma unroll
    for (int word = 0; word < 4 * kValueLoads; ++word) {
      const auto of_key = [&](int key) { return (&values_[key][word / 4].x)[word % 4]; };
      const uint32_t transposed[] = {
          __byte_perm(of_key(0), of_key(1), kLowHalves),
          __byte_perm(of_key(0), of_key(1), kHighHalves),
          __byte_perm(of_key(2), of_key(3), kLowHalves),
          __byte_perm(of_key(2), of_key(3), kHighHalves),
      };
      mma<T>(sums_[word], transposed, weights[0], weights[1]);
    }
  }

  __device__ void leave_in_shared_memory() {
    for (int distance = 1; distance < 4; distance *= 2) {
      softmax_.total += shuffle_xor(softmax_.total, distance);
      rounded_total_ += shuffle_xor(rounded_total_, distance);
    }
    if (quad_lane() == 0)
      shared_.of_warp[quad()][warp_].totals = RowPart{{}, softmax_, rounded_total_}.totals();
#pragma unroll
    for (int word = 0; word < 4 * kValueLoads; word += 2) {
      const int cell = word / 4 * 16 + 2 * quad() + word % 4 / 2;
      const float (&first)[4] = sums_[word], (&second)[4] = sums_[word + 1];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        shared_.of_warp[2 * quad_lane() + i][warp_].sums[cell] = {first[i], first[2 + i], second[i],
                                                                  second[2 + i]};
      }
    }
  }

  __device__ void finish_row(int r) {
    const int blocks = call_.grid.cluster_blocks, block = block_in_cluster();
    if (r >= task_.rows || lane() >= kCells) return;
    RowPart all = merged<kStreamWarps>(shared_.of_warp[r], kStreamWarps, lane());
    if (blocks > 1) {
      int owner = r;
      while (owner >= blocks) owner -= blocks;
      SharedRow<kWidth>* inbox = shared_.inbox + (r - owner);
      Barrier& received = shared_.received[r];
      received.send(owner, &inbox[block].sums[lane()], all.sums);
      if (lane() == 0) {
        received.send(owner, &inbox[block].totals, all.totals());
        if (owner == block) received.arrive_and_expect(blocks * sizeof(SharedRow<kWidth>));
      }
      if (owner != block) return;
      received.wait(0);
      all = merged<kMostClusterBlocks>(inbox, blocks, lane());
    }
    const QueryRow row = task_.row(r);
    const float normalizer = all.rounded_total == 0 ? 0 : quick_divide(1, all.rounded_total);
    const float out[] = {all.sums.x * normalizer, all.sums.y * normalizer, all.sums.z * normalizer,
                         all.sums.w * normalizer};
    call_.write_out<T>(task_.part, row, 4 * lane(), out);
    if (lane() == 0 && (a_.lse || call_.grid.parts > 1))
      call_.write_lse(task_, row, all.softmax.lse());
  }

  const AttentionLaunch& call_;
  const Attention& a_;
  const AttentionTask& task_;
  Shared& shared_;
  const int warp_ = uniform_warp();
  const uint4* query_;
  const int32_t* pages_;
  uint32_t first_wanted_, end_wanted_;    // the task's keys
  uint32_t first_visible_, end_visible_;  // those of them that row g sees
  uint32_t first_;                        // the first key of the loaded chunk
  int32_t page_, next_page_;
  const T *key_chunk_, *value_chunk_;
  uint4 keys_[2][kKeyLoads], values_[4][kValueLoads];
  Base2Softmax softmax_;  // of row g
  float rounded_total_ = 0;
  float sums_[4 * kValueLoads][4] = {};
};

// The limit on registers leaves room for a block of the next kernel.
template <class Stream>
__global__ __maxnreg__(168) void attend_chunks(const __grid_constant__ AttentionLaunch call) {
  auto& shared = dynamic_shared<typename Stream::Shared>();
  const bool in_cluster = call.grid.cluster_blocks > 1;
  if (in_cluster) {
    if (threadIdx.x < kStreamedRows) shared.received[threadIdx.x].init(1);
    announce_barriers_to_cluster();
  }
  // The previous kernel seldom writes the offsets and lengths, so the task is guessed from them
  // before the wait, and checked after it. Any guess stays in bounds.
  AttentionTask task(call.attention, call.grid, blockIdx.x);
  Stream stream(call, task, shared);
  if (task.has_work()) stream.prepare();
  if (in_cluster) wait_for_cluster();
  begin_kernel();
  const bool has_right_pages = !task.has_work() || stream.start();
  if (!(task.is_up_to_date() & has_right_pages)) {
    wait_for_all_copies();
    task.find_work();
    if (!task.has_work()) return;
    stream.prepare();
    stream.start();
  }
  if (task.has_work()) stream.run();
}

template <class T, int kWidth>
void launch_width(const AttentionLaunch& call, const Context& context) {
  using Stream = KeyStream<T, kWidth>;
  const Threads threads(kStreamWarps * kWarpSize, sizeof(typename Stream::Shared),
                        call.grid.cluster_blocks);
  launch(attend_chunks<Stream>, call.grid.tasks, threads, context, call);
  merge_parts<T>(call, context);
}

}  // namespace

void attend_streamed(const AttentionLaunch& call, const Context& context) {
  with_half_type(call.attention.dtype, [&](auto type) {
    if (call.attention.keys.width == 64) return launch_width<decltype(type), 64>(call, context);
    launch_width<decltype(type), 128>(call, context);
  });
}

}  // namespace opyard::nvidia
