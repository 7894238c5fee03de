// The random numbers of `sample`, which every platform must make alike. reference.py has them too.
#pragma once

#include <cmath>

#include "core/tensor.h"

namespace opyard {

constexpr float kGreedyBelow = 1e-5f;  // a temperature

class SampleNoise {
 public:
  OPYARD_HOST_DEVICE SampleNoise(int64_t seed, int64_t position)
      : key_(mix64(mix64(seed) + position)) {}

  // `Word` is uint32_t, or a vector of them.
  template <class Word>
  OPYARD_HOST_DEVICE Word bits(Word token) const {
    return mix32(mix32(token + uint32_t(key_)) ^ uint32_t(key_ >> 32));
  }

  // Strictly between 0 and 1. Small values decide a draw, and they keep all their bits.
  OPYARD_HOST_DEVICE float uniform(uint32_t token) const {
    constexpr float kBelowOne = 1 - 0x1p-24f;
    const float value = (float(bits(token)) + 0.5f) * 0x1p-32f;
    return value < kBelowOne ? value : kBelowOne;
  }

  // Never less than uniform(token).
  OPYARD_HOST_DEVICE float exponential(uint32_t token) const { return -log1pf(-uniform(token)); }

 private:
  // One step of SplitMix64.
  OPYARD_HOST_DEVICE static uint64_t mix64(uint64_t x) {
    x += 0x9E3779B97F4A7C15;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }

  // MurmurHash3's finaliser.
  template <class Word>
  OPYARD_HOST_DEVICE static Word mix32(Word x) {
    x = (x ^ (x >> 16)) * 0x85EBCA6Bu;
    x = (x ^ (x >> 13)) * 0xC2B2AE35u;
    return x ^ (x >> 16);
  }

  uint64_t key_;
};

}  // namespace opyard
