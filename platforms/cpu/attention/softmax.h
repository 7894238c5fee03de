#pragma once

#include <algorithm>

#include "platforms/cpu/lanes.h"

namespace opyard::OPYARD_TARGET::attention {

// One row's softmax over the keys so far, before its division. It is a view of floats: the
// weighted sum of the values, then the largest score, then the sum of the weights. A weight is
// exp(score - largest score).
class Softmax {
 public:
  static constexpr int kExtraFloats = 2;

  // `width` is a multiple of kLanes.
  Softmax(float* memory, int width) : values_(memory), width_(width) {}

  void clear() {
    std::fill_n(values_, width_, 0.f);
    peak() = -INFINITY;
    total() = 0;
  }

  // Turns scores into their weights. The caller then adds the weighted values.
  void weigh(float* scores, int count) {
    Floats highest = splat(-INFINITY);
    for (int i = 0; i < count; i += kLanes) highest = max_ignoring_nan(highest, load(scores + i));
    raise_peak(max_lanes(highest));
    const float origin = this->origin();
    Floats sum{};
    for (int i = 0; i < count; i += kLanes) {
      const Floats weights = exp_nonpositive(load(scores + i) - origin);
      store(scores + i, weights);
      sum += weights;
    }
    total() += sum_lanes(sum);
  }

  // A sink is a score with no value vector, so it only adds to the denominator.
  void add_sink(float score) {
    raise_peak(score);
    total() += weight_of(score);
  }

  void merge(const Softmax& other) {
    if (other.total() == 0) return;
    raise_peak(other.peak());
    const float weight = weight_of(other.peak());
    total() += weight * other.total();
    for (int i = 0; i < width_; i += kLanes) {
      store(values_ + i, multiply_add(splat(weight), load(other.values_ + i), load(values_ + i)));
    }
  }

  void copy_from(const Softmax& other) {
    std::copy_n(other.values_, width_ + kExtraFloats, values_);
  }

  float log_sum_exp() const { return peak() + std::log(total()); }

  template <class T>
  void write_mean(T* out, int count) const {
    const float inverse = total() == 0 ? 0 : 1 / total();
    for (int i = 0; i < count; i += kLanes) store(out + i, load(values_ + i) * inverse);
  }

 private:
  float& peak() const { return values_[width_]; }
  float& total() const { return values_[width_ + 1]; }

  // Until a key is seen, every score is -inf, and subtracting the peak would give NaN.
  float origin() const { return peak() == -INFINITY ? 0 : peak(); }
  float weight_of(float score) const { return exp_nonpositive(splat(score - origin()))[0]; }

  void raise_peak(float score) {
    if (!(score > peak())) return;
    const float old_peak = std::exchange(peak(), score);
    const float factor = weight_of(old_peak);
    total() *= factor;
    for (int i = 0; i < width_; i += kLanes) store(values_ + i, load(values_ + i) * factor);
  }

  float* values_;
  int width_;
};

}  // namespace opyard::OPYARD_TARGET::attention
