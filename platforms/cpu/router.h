// The kernel behind topk_softmax, topk_sigmoid, grouped_topk and grouped_topk_softmax.
#pragma once

#include <algorithm>

#include "ops/common/routing.h"
#include "platforms/cpu/lanes.h"
#include "platforms/cpu/parallel.h"

namespace opyard::OPYARD_TARGET {

inline Floats without_nan(Floats x) { return x == x ? x : splat(-INFINITY); }

template <Router kRouter, class T>
class TokenRouter {
 public:
  TokenRouter(const Routing& routing, int32_t token)
      : routing_(routing),
        logits_(static_cast<const T*>(routing_.logits) + token * routing_.row_stride),
        token_(token),
        first_(token * routing_.top_k),
        weights_(routing_.weights + first_) {}

  void run() {
    const bool padding = routing_.is_padding && routing_.is_padding[token_];
    if (!padding && normalize()) {
      choose();
      weigh();
    } else {
      for (int32_t j = 0; j < routing_.top_k; ++j) {
        weights_[j] = 0;
        routing_.set_expert(first_ + j, padding ? -1 : j);
      }
    }
    if (!routing_.token_expert_indices) return;
    for (int32_t j = 0; j < routing_.top_k; ++j) {
      routing_.token_expert_indices[first_ + j] = j * routing_.tokens + token_;
    }
  }

 private:
  // The logits of kLanes experts from `first` on. Lanes past the last expert are -inf.
  Floats logit(int64_t first) const {
    const int32_t left = routing_.experts - first;
    return lane_numbers() < left ? load(logits_ + first, left) : splat(-INFINITY);
  }

  // False if the softmax is not finite: a NaN, +inf or a row of -inf each make its total NaN.
  bool normalize() {
    if (!takes_softmax(kRouter)) return true;
    Floats highest = splat(-INFINITY), sums{};
    for (int64_t e = 0; e < routing_.experts; e += kLanes)
      highest = max_ignoring_nan(highest, logit(e));
    peak_ = max_lanes(highest);
    for (int64_t e = 0; e < routing_.experts; e += kLanes)
      sums += exp_nonpositive(logit(e) - peak_);
    total_ = sum_lanes(sums);
    return total_ == total_;
  }

  Floats probability(Floats logit) const {
    if (takes_softmax(kRouter)) return exp_nonpositive(logit - peak_) / total_;
    return sigmoid(without_nan(logit));
  }

  // Calls `visit(score, expert)` in rising order of experts.
  template <class Visit>
  void for_scores(int64_t first, int64_t end, Visit visit) const {
    for (int64_t e = first; e < end; e += kLanes) {
      const Floats scores = without_nan(
          routing_.bias ? probability(logit(e)) + load(routing_.bias + e, end - e) : logit(e));
      for (int lane = 0; lane < lesser(kLanes, end - e); ++lane) visit(scores[lane], e + lane);
    }
  }

  // One bit for each group whose experts may be chosen.
  uint32_t open_groups(int32_t size) const {
    if (!has_groups(kRouter)) return 1;
    float scores[32];
    for (int g = 0; g < routing_.groups; ++g) {
      float best = -INFINITY, second = -INFINITY;
      for_scores(g * size, (g + 1) * size, [&](float score, int32_t) {
        second = std::max(second, std::min(best, score));
        best = std::max(best, score);
      });
      scores[g] = takes_softmax(kRouter) ? best : without_nan(splat(best + second))[0];
    }
    uint32_t open = 0;
    for (int g = 0; g < routing_.groups; ++g) {
      int ahead = 0;
      for (int other = 0; other < routing_.groups; ++other) {
        const bool wins_tie = scores[other] == scores[g] && other < g;
        if (scores[other] > scores[g] || wins_tie) ++ahead;
      }
      if (ahead < routing_.top_groups) open |= 1u << g;
    }
    return open;
  }

  // An insertion sort, with the best scores so far in `weights_`. Ties go to the earlier expert.
  void choose() {
    int32_t held = 0;
    const auto insert = [&](float score, int32_t expert) {
      if (held == routing_.top_k && !(score > weights_[held - 1])) return;
      if (held < routing_.top_k) ++held;
      int32_t at = held - 1;
      for (; at > 0 && score > weights_[at - 1]; --at) {
        weights_[at] = weights_[at - 1];
        routing_.set_expert(first_ + at, routing_.expert(first_ + at - 1));
      }
      weights_[at] = score;
      routing_.set_expert(first_ + at, expert);
    };
    const int32_t size = routing_.experts / routing_.groups;
    const uint32_t open = open_groups(size);
    for (int g = 0; g < routing_.groups; ++g) {
      if (open & (1u << g)) for_scores(g * size, (g + 1) * size, insert);
    }
  }

  void weigh() {
    const int64_t top_k = routing_.top_k;
    // Without a bias, the scores are the logits already.
    if (routing_.bias) {
      for (int j = 0; j < top_k; ++j) weights_[j] = to_float(logits_[routing_.expert(first_ + j)]);
    }
    for (int64_t j = 0; j < top_k; j += kLanes) {
      store(weights_ + j, probability(load(weights_ + j, top_k - j)), top_k - j);
    }
    float chosen = 0;
    for (int j = 0; j < top_k; ++j) chosen += weights_[j];
    const float divisor = routing_.renormalize && chosen > 0 ? chosen : 1;
    for (int j = 0; j < top_k; ++j) weights_[j] = weights_[j] / divisor * routing_.scale;
  }

  const Routing& routing_;
  const T* const logits_;
  const int32_t token_, first_;
  float* const weights_;
  float peak_ = 0, total_ = 1;
};

template <Router kRouter, class Op>
void route(const Op& op, const Context& context) {
  const Routing routing = routing_of<kRouter>(op);
  with_float_type(routing.dtype, [&](auto type) {
    parallel_for(threads_for(context, 8 * op.M * op.E), op.M, [&](int64_t token) {
      TokenRouter<kRouter, decltype(type)>(routing, token).run();
    });
  });
}

}  // namespace opyard::OPYARD_TARGET
