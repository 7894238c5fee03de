#pragma once

#include "platforms/cpu/lanes.h"

namespace opyard::OPYARD_TARGET {

// The rotation of one token's heads. A position outside the table rotates nothing.
class Rotation {
 public:
  template <class Op>  // RotaryEmbedding or FusedQkNormRopeCache
  Rotation(const Op& op, int64_t token) : is_neox_(op.is_neox) {
    const int64_t position = op.positions.template as<int64_t>()[token];
    if (position < 0 || position >= op.P) return;
    pairs_ = op.R / 2;
    cosines_ = op.cos_sin_cache.template row<float>(position);
  }

  template <class T>
  void apply(T* head) const {
    for (int64_t i = 0, left = pairs_; left > 0; i += kLanes, left -= kLanes) {
      if (is_neox_) {
        const Pairs pairs = turn({load(head + i, left), load(head + pairs_ + i, left)}, i);
        store(head + i, pairs.first, left);
        store(head + pairs_ + i, pairs.second, left);
      } else {
        store_pairs(head + 2 * i, turn(load_pairs(head + 2 * i, left), i), left);
      }
    }
  }

 private:
  Pairs turn(Pairs pairs, int64_t first) const {
    const Floats cos = load(cosines_ + first, pairs_ - first);
    const Floats sin = load(cosines_ + pairs_ + first, pairs_ - first);
    const auto [x, y] = pairs;
    return {multiply_add(x, cos, -(y * sin)), multiply_add(y, cos, x * sin)};
  }

  bool is_neox_;
  int64_t pairs_ = 0;
  const float* cosines_ = nullptr;  // the sines follow
};

}  // namespace opyard::OPYARD_TARGET
