// Draws a token from one row of logits, without sorting or copying it.
//
// Every filter keeps the logits above some floor. The row is cut into blocks whose largest logits
// are noted once, so a later pass skips each block that lies wholly under its floor.
#pragma once

#include <algorithm>

#include "ops/sample/noise.h"
#include "platforms/cpu/lanes.h"

namespace opyard::OPYARD_TARGET {

struct SampleSettings {
  float temperature;
  int32_t top_k = 0;
  float top_p = 1, min_p = 0;
};

// Numbers the floats in rising order, so that a search can halve a range of them.
inline int64_t rank_of_float(float x) {
  const int32_t bits = read<int32_t>(&x);
  return bits < 0 ? -1 - (bits & INT32_MAX) : bits;
}

inline float float_of_rank(int64_t rank) {
  const int32_t bits = rank < 0 ? int32_t(-1 - rank) | INT32_MIN : int32_t(rank);
  return read<float>(&bits);
}

template <class T>
class Sampler {
 public:
  Sampler(const T* logits, int64_t vocabulary, const SampleSettings& settings)
      : logits_(logits),
        vocabulary_(vocabulary),
        block_size_(std::max(kMinBlockSize, ceil_div(vocabulary, kMaxBlocks * kLanes) * kLanes)),
        blocks_(ceil_div(vocabulary, block_size_)),
        settings_(settings) {
    for (int64_t block = 0; block < blocks_; ++block) {
      Floats highest = splat(-INFINITY);
      for_block(block, [&](Floats x, int64_t) { highest = max_ignoring_nan(highest, x); });
      block_largest_[block] = max_lanes(highest);
      largest_ = std::max(largest_, block_largest_[block]);
    }
  }

  int64_t sample(const SampleNoise& noise) const {
    if (!(settings_.temperature >= kGreedyBelow) || std::isinf(largest_)) return greedy();
    float floor = top_k_floor(min_p_floor());
    if (!(settings_.top_p < 1)) return draw(floor, noise);

    // Top-p is done by rejection. If it keeps the token that is drawn, that token also wins among
    // those that it keeps. If not, those all have larger logits, so the draw is repeated above it.
    const double limit = settings_.top_p * weight_above(floor);
    while (true) {
      const int64_t token = draw(floor, noise);
      floor = to_float(logits_[token]);
      if (floor == largest_ || weight_above(floor) < limit) return token;
    }
  }

 private:
  static constexpr int64_t kMaxBlocks = 1024, kMinBlockSize = 64;

  // Calls `visit(logits, first token)` for each vector. Lanes past the row are -inf.
  template <class Visit>
  void for_block(int64_t block, Visit visit) const {
    const int64_t end = lesser((block + 1) * block_size_, vocabulary_);
    int64_t token = block * block_size_;
    for (; token + kLanes <= end; token += kLanes) visit(load(logits_ + token), token);
    if (const int32_t left = end - token) {
      visit(lane_numbers() < left ? load(logits_ + token, left) : splat(-INFINITY), token);
    }
  }

  int64_t greedy() const {
    if (largest_ == -INFINITY) return 0;
    const float* block = std::find(block_largest_, block_largest_ + blocks_, largest_);
    int64_t token = (block - block_largest_) * block_size_;
    while (to_float(logits_[token]) != largest_) ++token;
    return token;
  }

  Floats weights(Floats logits, float floor) const {
    const Floats exponent = (logits - largest_) * (1 / settings_.temperature);
    return logits > floor ? exp_nonpositive(exponent) : Floats{};
  }

  double weight_above(float floor) const {
    double total = 0;
    for (int64_t block = 0; block < blocks_; ++block) {
      if (block_largest_[block] <= floor) continue;
      Floats sum{};
      for_block(block, [&](Floats x, int64_t) { sum += weights(x, floor); });
      total += sum_lanes(sum);
    }
    return total;
  }

  bool has_at_least(int32_t count, float floor) const {
    for (int64_t block = 0; block < blocks_ && count > 0; ++block) {
      if (block_largest_[block] <= floor) continue;
      Floats above{};
      for_block(block, [&](Floats x, int64_t) { above += x > floor ? splat(1) : Floats{}; });
      count -= int32_t(sum_lanes(above));
    }
    return count <= 0;
  }

  float min_p_floor() const {
    if (!(settings_.min_p > 0)) return -INFINITY;
    double lowest = largest_;
    if (settings_.min_p < 1) lowest += settings_.temperature * std::log(double(settings_.min_p));
    const float rounded = lowest;
    return rounded < lowest ? rounded : std::nextafter(rounded, -INFINITY);
  }

  // The highest floor that leaves top_k logits, or `floor` if that already leaves fewer.
  float top_k_floor(float floor) const {
    if (settings_.top_k <= 0 || settings_.top_k >= vocabulary_) return floor;
    int64_t low = rank_of_float(floor), high = rank_of_float(largest_);
    while (high - low > 1) {
      const int64_t middle = low + (high - low) / 2;
      if (has_at_least(settings_.top_k, float_of_rank(middle))) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return float_of_rank(low);
  }

  // The token above the floor with the largest weight / noise.
  int64_t draw(float floor, const SampleNoise& noise) const {
    int64_t winner = -1;
    float best = 0;
    for (int64_t block = 0; block < blocks_; ++block) {
      if (block_largest_[block] <= floor) continue;
      const Floats most_weight = weights(splat(block_largest_[block]), floor);
      for_block(block, [&](Floats x, int64_t first) {
        // A token's noise is at least its bits' value as a fraction, and its weight is at most the
        // block's largest. That rules out most tokens before an exponential or logarithm is taken.
        const Words bits = noise.bits(Words(lane_numbers()) + uint32_t(first));
        const Floats least_noise = __builtin_convertvector(Ints(bits >> 8), Floats) * 0x1p-24f;
        const Ints may_win = (x > floor) & (most_weight > best * least_noise);
        if (!any_lane(may_win)) return;
        const Floats weight = weights(x, floor);
        for (int lane = 0; lane < kLanes; ++lane) {
          if (!may_win[lane]) continue;
          const float score = weight[lane] / noise.exponential(first + lane);
          if (score > best) {
            best = score;
            winner = first + lane;
          }
        }
      });
    }
    // A thread that flushes subnormals to zero cannot tell a largest logit of 0 from its floor.
    return winner >= 0 ? winner : greedy();
  }

  const T* const logits_;
  const int64_t vocabulary_, block_size_, blocks_;
  const SampleSettings settings_;
  float largest_ = -INFINITY;
  float block_largest_[kMaxBlocks];
};

}  // namespace opyard::OPYARD_TARGET
