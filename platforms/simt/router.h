// The kernel behind all the routers.
//
// A team of kLanes lanes, one or a whole warp, routes a token. Each lane keeps kItems experts in
// registers. If kItems is 0 it reads them from memory at every pass, so any number of experts fits.
#pragma once

#include <type_traits>

#include "ops/common/routing.h"
#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET {

// A score and its owner (an expert or a group), packed so that the better candidate is the larger
// number. 0 means no candidate. 32 bits are enough for a score that was a 16-bit float, because its
// lowest 13 bits are free to hold the owner.
template <class Order>
struct Candidate {
  static constexpr int kShift = 8 * sizeof(Order) - 32;
  static constexpr uint32_t kOwnerMask = kShift > 0 ? ~0u : 0x1FFF, kSign = 1u << 31;

  Order order = 0;

  __device__ static Candidate of(float score, uint32_t owner) {
    const uint32_t bits = __float_as_uint(fmaxf(score, -INFINITY) + 0.f);  // no NaN, no -0
    // Floats sort as integers if the sign bit is flipped, along with all bits of a negative one.
    const Order key = bits ^ (uint32_t(int32_t(bits) >> 31) | kSign);
    // The owner is inverted, so that the lower one wins a tie.
    return {((key << kShift) | kOwnerMask) ^ owner};
  }
  __device__ int32_t owner() const { return ~uint32_t(order) & kOwnerMask; }
  __device__ float score() const {
    const uint32_t key = order >> kShift;
    const uint32_t bits = (key & kSign) != 0 ? key ^ kSign : ~key;
    return __uint_as_float(kShift > 0 ? bits : bits & ~kOwnerMask);
  }
};

// With kNarrow the logits are 16-bit floats, and there is no bias.
template <Router kRouter, int kLanes, int kItems, bool kNarrow>
class TokenRouter {
 public:
  __device__ TokenRouter(const Routing& routing, int32_t token) : r_(routing), token_(token) {
    padding_ = r_.is_padding && r_.is_padding[token_];
    if (!kNarrow && r_.dtype == DType::float32) {
      load_logits<float>();
    } else if (r_.dtype == DType::float16) {
      load_logits<Float16>();
    } else {
      load_logits<BFloat16>();  // Routing refuses any other dtype
    }
    if (kInRegisters) {
      for_mine([&](int item, uint32_t e) { candidates_[item] = Best::of(logits_[item], e); });
    }
    if constexpr (takes_softmax(kRouter)) {
      float peak = -INFINITY, total = 0;
      for_mine([&](int item, uint32_t e) { peak = fmaxf(peak, logit(item, e)); });
      peak_ = team_peak(peak);
      for_mine([&](int item, uint32_t e) { total += quick_exp(logit(item, e) - peak_); });
      inverse_total_ = quick_divide(1, team_sum(total));
    }
    if (kInRegisters && has_bias()) {
      for_mine([&](int item, uint32_t e) {
        candidates_[item] = e < r_.experts ? rate(logits_[item], e) : Best{};
      });
    }
    if constexpr (has_groups(kRouter)) choose_groups();
  }

  __device__ void run() const {
    // The ranks nearly always fit in one batch, which then need not be picked twice.
    constexpr int kBatch = kLanes * kHeld;
    Pick picks[kHeld];
    Best last;
    float chosen = 0;
    for (int32_t first = 0; first < r_.top_k; first += kBatch) chosen += pick(first, last, picks);
    chosen = r_.renormalize ? team_sum(chosen) : 0;
    last = {};
    for (int32_t first = 0; first < r_.top_k; first += kBatch) {
      if (kLanes > 1 && r_.top_k > kBatch) pick(first, last, picks);
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        const int32_t rank = first + i + lane(), route = token_ * r_.top_k + rank;
        if (rank >= r_.top_k) break;
        r_.weights[route] =
            (chosen > 0 ? quick_divide(picks[i].weight, chosen) : picks[i].weight) * r_.scale;
        r_.set_expert(route, picks[i].expert);
        if (r_.token_expert_indices) r_.token_expert_indices[route] = rank * r_.tokens + token_;
      }
    }
  }

 private:
  using Order = std::conditional_t<kNarrow, uint32_t, uint64_t>;
  using Best = Candidate<Order>;

  static constexpr bool kInRegisters = kItems > 0;
  static constexpr int kHeld = kLanes == 1 ? kItems : 1;  // ranks that a lane holds at a time

  struct Pick {
    int32_t expert;
    float weight;
  };

  __device__ static int lane() { return threadIdx.x % kLanes; }
  __device__ static float team_sum(float x) { return kLanes == 1 ? x : warp_sum(x); }
  __device__ bool has_bias() const { return !kNarrow && r_.bias; }

  __device__ static float team_peak(float mine) {
    if constexpr (kLanes == 1) return mine;
    const uint32_t key = warp_max(Best::of(mine, 0).order >> Best::kShift);
    return Best{Order{key} << Best::kShift}.score();
  }

  __device__ static Order team_max(Order mine) {
    if constexpr (kLanes == 1) return mine;
    const uint32_t key = warp_max(mine >> Best::kShift);
    if constexpr (kNarrow) return key;
    const bool has_best_score = (mine >> Best::kShift) == key;
    return (Order{key} << Best::kShift) | warp_max(has_best_score ? uint32_t(mine) : 0);
  }

  // Calls `visit(item, expert)` for this lane's experts. Items past the last expert have a logit of
  // -inf, so they come after all that exist.
  template <class Visit>
  __device__ void for_mine(Visit visit) const {
    if constexpr (!kInRegisters) {
      for (uint32_t e = lane(); e < r_.experts; e += kLanes) visit(0, e);
    } else {
#pragma unroll
      for (int item = 0; item < kItems; ++item) visit(item, item * kLanes + lane());
    }
  }

  // The loads are all in flight before the first is used.
  template <class T>
  __device__ void load_logits() {
    if constexpr (kInRegisters) {
      const T* mine = static_cast<const T*>(r_.logits) + token_ * r_.row_stride + lane();
      T loaded[kItems];
      for_mine([&](int item, uint32_t e) {
        loaded[item] = e < r_.experts ? mine[item * kLanes] : from_float<T>(-INFINITY);
      });
      for_mine([&](int item, uint32_t) { logits_[item] = to_float(loaded[item]); });
    }
  }

  __device__ float read_logit(uint32_t e) const {
    return float_at(r_.logits, r_.dtype, token_ * r_.row_stride + e);
  }
  __device__ float logit(int item, uint32_t e) const {
    return kInRegisters ? logits_[item] : read_logit(e);
  }

  __device__ float probability(float logit) const {
    // A bias may choose experts whose probabilities are all subnormal, where quick_exp gives 0.
    if (takes_softmax(kRouter)) {
      return (kNarrow ? quick_exp(logit - peak_) : expf(logit - peak_)) * inverse_total_;
    }
    return 1 / (1 + expf(-fmaxf(logit, -INFINITY)));
  }

  __device__ Best rate(float logit, uint32_t e) const {
    return Best::of(has_bias() ? probability(logit) + r_.bias[e] : logit, e);
  }

  // The best candidate that is worse than `last`, or the best of all if `last` is none. Subtracting
  // `last` makes the worse ones wrap around to the largest numbers, so those already taken need not
  // be marked.
  __device__ Best next_after(Best last, uint32_t groups) const {
    Order best = -last.order;
    for_mine([&](int item, uint32_t e) {
      const Best mine = kInRegisters ? candidates_[item] : rate(read_logit(e), e);
      if (has_groups(kRouter)) {
        // Items past the last expert may name any group.
        const uint32_t group = uint32_t(mine.owner()) / (r_.experts / r_.groups) % 32;
        if (((groups >> group) & 1) == 0) return;
      }
      const Order wrapped = mine.order - last.order;
      best = wrapped > best ? wrapped : best;
    });
    return {team_max(best) + last.order};
  }

  // Lane g rates group g.
  __device__ void choose_groups() {
    Best mine, last;
    for (int g = 0; g < r_.groups; ++g) {
      const Best best = next_after({}, 1u << g);
      float score = best.score();
      if constexpr (kRouter == Router::grouped) score += next_after(best, 1u << g).score();
      if (g == lane()) mine = Best::of(score, g);
    }
    for (int taken = 0; taken < r_.top_groups; ++taken) {
      last.order += team_max(mine.order - last.order);
      open_groups_ |= 1u << last.owner();
    }
  }

  // The team picks the ranks from `first` on, which follow `last`. Returns this lane's weight.
  __device__ float pick(int32_t first, Best& last, Pick (&picks)[kHeld]) const {
    // A NaN, +inf or a row of -inf each make a softmax's total NaN.
    const bool ranked = !padding_ && inverse_total_ == inverse_total_;
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int32_t rank = first + i + lane(), ranks = min(kLanes, r_.top_k - first - i);
      if (ranks <= 0) break;
      Best mine;
#pragma unroll 1
      for (int j = 0; j < ranks; ++j) {
        last = next_after(last, open_groups_);
        if (j == lane()) mine = last;
      }
      const bool counts = ranked && rank < r_.top_k;
      const float logit = has_bias() && counts ? read_logit(mine.owner()) : mine.score();
      const int32_t unranked_expert = padding_ ? -1 : rank;
      picks[i] = {ranked ? mine.owner() : unranked_expert, counts ? probability(logit) : 0};
      sum += picks[i].weight;
    }
    return sum;
  }

  const Routing& r_;
  const int32_t token_;
  bool padding_;
  float logits_[kInRegisters ? kItems : 1];
  Best candidates_[kInRegisters ? kItems : 1];
  float peak_ = 0, inverse_total_ = 0;
  uint32_t open_groups_ = 0;
};

constexpr int kRouterThreads = 128;

template <class Team, int kLanes>
__global__ void route_tokens(const Routing routing) {
  const int64_t token = (int64_t{blockIdx.x} * kRouterThreads + threadIdx.x) / kLanes;
  begin_kernel();
  if (token < routing.tokens) Team(routing, token).run();
}

template <Router kRouter, int kLanes, int kItems>
void route_in_teams(const Routing& routing, const Context& context) {
  constexpr bool kCanNarrow = kItems > 0 && !has_groups(kRouter);
  const bool narrow = routing.dtype != DType::float32 && !routing.bias;
  const auto kernel = narrow
                          ? route_tokens<TokenRouter<kRouter, kLanes, kItems, kCanNarrow>, kLanes>
                          : route_tokens<TokenRouter<kRouter, kLanes, kItems, false>, kLanes>;
  launch(kernel, ceil_div(int64_t{routing.tokens} * kLanes, kRouterThreads), kRouterThreads,
         context, routing);
}

template <Router kRouter>
void launch_router(const Routing& routing, const Context& context) {
  if constexpr (!has_groups(kRouter)) {
    if (routing.experts <= 8) return route_in_teams<kRouter, 1, 8>(routing, context);
  }
  const int64_t items = ceil_div(routing.experts, kWarpSize);
  if (items <= 2) return route_in_teams<kRouter, kWarpSize, 2>(routing, context);
  if (items <= 4) return route_in_teams<kRouter, kWarpSize, 4>(routing, context);
  if (items <= 8) return route_in_teams<kRouter, kWarpSize, 8>(routing, context);
  if (items <= 12) return route_in_teams<kRouter, kWarpSize, 12>(routing, context);
  if (items <= 16) return route_in_teams<kRouter, kWarpSize, 16>(routing, context);
  route_in_teams<kRouter, kWarpSize, 0>(routing, context);
}

template <Router kRouter, class Op>
void route(const Op& op, const Context& context) {
  const Routing routing = routing_of<kRouter>(op);
  if constexpr (kRouter == Router::grouped_softmax) {
    // With one group there is none to choose.
    if (routing.groups == 1) return launch_router<Router::softmax>(routing, context);
  }
  launch_router<kRouter>(routing, context);
}

}  // namespace opyard::OPYARD_TARGET
