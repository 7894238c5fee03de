// `fused_norm_router` as one kernel, on Hopper.
//
// A cluster takes eight tokens, and each of its eight blocks a slice of the channels.
//
//   1. Warp w adds token w's slice to the residual, and sends its sum of squares to every block.
//   2. It normalises that slice.
//   3. The warps multiply the slices by 16 experts' weights each, and send token t's sums to
//      block t.
//   4. One warp of block t adds those up, and chooses the token's experts.

#include "platforms/nvidia/routing/cluster_router.h"

#include "platforms/nvidia/ptx_hopper.h"
#include "platforms/simt/chunk.h"
#include "platforms/simt/router.h"

namespace opyard::nvidia {
namespace {

constexpr int kTokens = 8, kBlocks = kTokens;
constexpr int kTileExperts = 16, kMostExperts = 512, kMostChannels = 16384;
constexpr int kRun = 4 * kChunk;  // the channels that four lanes load, one chunk each
constexpr int kRunsInFlight = 8;
static_assert(kWarps == kTokens);

struct Rows {
  void* data;
  int64_t stride;

  explicit Rows(const Tensor& matrix) : data(matrix.data), stride(matrix.strides[0]) {}

  template <class T>
  __device__ T* row(int64_t number) const {
    return static_cast<T*>(data) + number * stride;
  }
};

struct RouterLaunch {
  Rows input, residual, out, residual_out, router_weight;
  const void *norm_weight, *router_bias;  // the bias may be null
  int channels, slice;
  int padded_slice;  // which puts two neighbouring tokens in different banks
  float eps, residual_scale;
  Routing routing;
};

template <class T, int kItems>
class ClusterRouter {
 public:
  struct Shared {
    float squares[kTokens][kBlocks];
    float sums[kBlocks][kItems * kWarpSize], logits[kItems * kWarpSize];
    Barrier has_squares, has_sums;
  };

  __device__ ClusterRouter(const RouterLaunch& call, Shared& shared)
      : call_(call),
        shared_(shared),
        first_token_(blockIdx.x / kBlocks * kTokens),
        tokens_(min(kTokens, call.routing.tokens - first_token_)),
        first_channel_(block_ * call.slice),
        channels_(max(0, min(call.slice, call.channels - first_channel_))) {}

  __device__ void run() {
    const int experts = call_.routing.experts;
    if (threadIdx.x == 0) {
      shared_.has_squares.init(1);
      shared_.has_sums.init(1);
      shared_.has_squares.arrive_and_expect(tokens_ * kBlocks * sizeof(float));
      shared_.has_sums.arrive_and_expect(experts * kBlocks * sizeof(float));
    }
    announce_barriers_to_cluster();
    if (blockIdx.x < kBlocks) prefetch_weights();
    wait_for_cluster();
    compute_now(input_, residual_, out_, residual_out_, norm_weight_, first_weights_[0],
                first_weights_[1]);
    begin_kernel();

    const bool has_token = warp_ < tokens_;
    if (has_token) start_copies();
    Weights weights;
    if (warp_ * kTileExperts < experts) load_weights(first_weights_, 0, weights);
    float biases[kItems] = {};
    if (warp_ == 0 && call_.router_bias) load_biases(biases);
    if (has_token) {
      add_residual();
      normalize();
    }
    __syncthreads();
    for (int expert = warp_ * kTileExperts; expert < experts; expert += kWarps * kTileExperts) {
      project(expert, weights);
    }
    if (warp_ == 0 && block_ < tokens_) choose(biases);
  }

 private:
  using Weights = uint4[kRunsInFlight][2];
  enum Array { kInput, kResidual, kNormWeight };

  // A token's slice in shared memory. The sum, and then the normalised row, overwrite kInput.
  __device__ T* slice_of(Array array, int token) const {
    return &dynamic_shared<T>() + (array * kTokens + token) * call_.padded_slice;
  }
  __device__ T* in_memory(const Rows& rows) const {
    return rows.row<T>(first_token_ + warp_) + first_channel_;
  }
  // Experts past the last one read its weights instead, and their sums are dropped.
  __device__ const T* weights_of(int expert) const {
    return call_.router_weight.template row<T>(
               min(expert + lane() / 4, call_.routing.experts - 1)) +
           first_channel_ + lane() % 4 * kChunk;
  }

  template <class Visit>
  __device__ void for_my_chunks(Visit visit) const {
#pragma unroll 1
    for (int at = lane() * kChunk; at < channels_; at += kWarpSize * kChunk) visit(at);
  }
  __device__ Chunk read(Array array, int at) const {
    return reinterpret_cast<const Loading<T>*>(slice_of(array, warp_) + at)->read();
  }
  __device__ void write(Chunk chunk, T* to, int at) const {
    store_aligned(slice_of(kInput, warp_) + at, chunk);
    store_aligned(to + at, chunk);
  }

  __device__ void prefetch_weights() const {
    if (channels_ == 0) return;
    for (int expert = threadIdx.x; expert < call_.routing.experts; expert += kThreads) {
      const T* row = call_.router_weight.template row<T>(expert) + first_channel_;
      for (int at = 0; at < channels_; at += kLineBytes / sizeof(T)) prefetch_line_to_l2(row + at);
      if (call_.router_bias) prefetch_line_to_l2(static_cast<const T*>(call_.router_bias) + expert);
    }
    for_my_chunks([&](int at) { prefetch_line_to_l2(norm_weight_ + at); });
  }

  __device__ void start_copies() const {
    for_my_chunks([&](int at) {
      copy_async(slice_of(kInput, warp_) + at, input_ + at);
      copy_async(slice_of(kResidual, warp_) + at, residual_ + at);
      copy_async(slice_of(kNormWeight, warp_) + at, norm_weight_ + at);
    });
  }

  __device__ void load_weights(const T* const (&rows)[2], int first, Weights& weights) const {
#pragma unroll
    for (int i = 0; i < 2 * kRunsInFlight; ++i) {
      const int at = first + i / 2 * kRun;
      weights[i / 2][i % 2] = load_once_or_zero(rows[i % 2] + at, at < channels_, kEvictNormally);
    }
  }

  __device__ void load_biases(float (&biases)[kItems]) const {
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      const int expert = min(item * kWarpSize + lane(), call_.routing.experts - 1);
      biases[item] = to_float(static_cast<const T*>(call_.router_bias)[expert]);
    }
  }

  __device__ void add_residual() {
    wait_for_all_copies();
    float squares = 0;
    for_my_chunks([&](int at) {
      Chunk sum = read(kInput, at), residual = read(kResidual, at);
      for (int i = 0; i < kChunk; ++i) {
        sum[i] = to_float(from_float<T>(sum[i] * call_.residual_scale + residual[i]));
        squares += sum[i] * sum[i];
      }
      write(sum, residual_out_, at);
    });
    squares = warp_sum(squares);
    if (lane() < kBlocks)
      shared_.has_squares.send(lane(), &shared_.squares[warp_][block_], squares);
  }

  __device__ void normalize() {
    shared_.has_squares.wait(0);
    float squares = 0;
    for (const float part : shared_.squares[warp_]) squares += part;
    const float scale = rsqrtf(quick_divide(squares, call_.channels) + call_.eps);
    for_my_chunks([&](int at) {
      Chunk x = read(kInput, at), weight = read(kNormWeight, at);
      for (int i = 0; i < kChunk; ++i) x[i] = x[i] * scale * weight[i];
      write(x, out_, at);
    });
  }

  // A dot product may take the channels in any order, so each lane loads whole chunks of both
  // operands.
  __device__ void project(int first_expert, Weights& weights) {
    float sums[2][4] = {};
    for (int first = 0; first < channels_; first += kRunsInFlight * kRun) {
      const bool is_loaded = first == 0 && first_expert == warp_ * kTileExperts;
      if (!is_loaded)
        load_weights({weights_of(first_expert), weights_of(first_expert + 8)}, first, weights);
      const T* token = slice_of(kInput, min(lane() / 4, tokens_ - 1)) + first + lane() % 4 * kChunk;
#pragma unroll
      for (int run = 0; run < kRunsInFlight; ++run) {
        uint4 x{};
        if (first + run * kRun < channels_) x = *reinterpret_cast<const uint4*>(token + run * kRun);
        const auto& [upper, lower] = weights[run];
        mma<T>(sums[0], {upper.x, lower.x, upper.y, lower.y}, x.x, x.y);
        mma<T>(sums[1], {upper.z, lower.z, upper.w, lower.w}, x.z, x.w);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int expert = first_expert + i / 2 * 8 + lane() / 4, token = lane() % 4 * 2 + i % 2;
      if (expert >= call_.routing.experts || token >= tokens_) continue;
      shared_.has_sums.send(token, &shared_.sums[block_][expert], sums[0][i] + sums[1][i]);
    }
  }

  __device__ void choose(const float (&biases)[kItems]) {
    shared_.has_sums.wait(0);
    // Each lane writes the logits that it will read in TokenRouter, so no barrier is needed.
#pragma unroll
    for (int item = 0; item < kItems; ++item) {
      const int expert = item * kWarpSize + lane();
      float logit = biases[item];
      for (const auto& part : shared_.sums) logit += part[expert];
      shared_.logits[expert] = logit;
    }
    Routing routing = call_.routing;
    routing.logits = shared_.logits;
    routing.row_stride = 0;
    routing.dtype = DType::float32;
    routing.bias = nullptr;
    routing.is_padding = nullptr;
    routing.token_expert_indices = nullptr;
    TokenRouter<Router::softmax, kWarpSize, kItems, /*kNarrow=*/false>(routing,
                                                                       first_token_ + block_)
        .run();
  }

  const RouterLaunch& call_;
  Shared& shared_;
  const int warp_ = uniform_warp(), block_ = block_in_cluster();
  const int first_token_, tokens_, first_channel_, channels_;
  // The block's slices of this warp's token, and of its first experts.
  const T *input_ = in_memory(call_.input), *residual_ = in_memory(call_.residual);
  T *out_ = in_memory(call_.out), *residual_out_ = in_memory(call_.residual_out);
  const T* norm_weight_ = static_cast<const T*>(call_.norm_weight) + first_channel_;
  const T* first_weights_[2] = {weights_of(warp_ * kTileExperts),
                                weights_of(warp_ * kTileExperts + 8)};
};

template <class Cluster>
__global__ __launch_bounds__(kThreads, 2) void route_tokens_of_cluster(
    const __grid_constant__ RouterLaunch call) {
  __shared__ typename Cluster::Shared shared;
  Cluster(call, shared).run();
}

}  // namespace

bool suits_clusters(const FusedNormRouter& op) {
  for (const Tensor* tensor :
       {&op.input, &op.residual, &op.out, &op.residual_out, &op.norm_weight, &op.router_weight}) {
    if (!is_in_whole_chunks(*tensor)) return false;
  }
  return op.H % kRun == 0 && 0 < op.H && op.H <= kMostChannels && op.E <= kMostExperts;
}

void route_in_clusters(const FusedNormRouter& op, const Routing& routing, const Context& context) {
  const int slice = ceil_div(op.H, kBlocks * kRun) * kRun, padded_slice = slice | kRun;
  const RouterLaunch call{Rows(op.input),
                          Rows(op.residual),
                          Rows(op.out),
                          Rows(op.residual_out),
                          Rows(op.router_weight),
                          op.norm_weight.data,
                          op.router_bias.data,
                          int(op.H),
                          slice,
                          padded_slice,
                          float(op.eps),
                          float(op.residual_scale),
                          routing};
  with_half_type(op.input.dtype, [&](auto type) {
    using T = decltype(type);
    constexpr int kArrays = 3, kFewItems = 4, kMostItems = kMostExperts / kWarpSize;
    const auto kernel = op.E <= kFewItems * kWarpSize
                            ? route_tokens_of_cluster<ClusterRouter<T, kFewItems>>
                            : route_tokens_of_cluster<ClusterRouter<T, kMostItems>>;
    const Threads threads(kThreads, kArrays * kTokens * padded_slice * sizeof(T), kBlocks);
    launch(kernel, ceil_div(op.M, kTokens) * kBlocks, threads, context, call);
  });
}

}  // namespace opyard::nvidia
