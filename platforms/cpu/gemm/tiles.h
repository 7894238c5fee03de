// Multiplies rows by some columns of a slab, in tiles whose sums stay in registers.
//
// A tile either decodes the weights as it goes, or reads them from a buffer that was decoded once
// for all the rows. The second kind knows no format, so tiles.cpp compiles it once for them all.
#pragma once

#include "platforms/cpu/gemm/engines.h"
#include "platforms/cpu/gemm/slab.h"
#include "platforms/cpu/registers.h"

namespace opyard::OPYARD_TARGET {

constexpr int kDirectRows = kRegisters == 32 ? 5 : 2, kDirectVectors = 4;
// Two vectors keep the buffer within half of a 32 kB L1.
constexpr int kBufferedRows = kRegisters * 3 / 8, kBufferedVectors = 2;

// All of one slab's work except its codes. E is the engine.
template <class E>
struct Product {
  static constexpr int kMaxSteps = kMaxDepth / E::kChannels;

  alignas(64) typename E::Activation x[kMaxRows][kMaxSteps];
  alignas(64) float scales[kPanelWidth];
  Sums* sums;
  int rows;
  int words;  // of codes, in each column of the slab

  // Memory that is fetched in a burst stalls the core, so each step fetches `stride` more bytes.
  const uint8_t* ahead;
  int stride;

  // Covers the rows with tiles. `weights(word, step, vector)` gives what the engine multiplies by.
  template <int kMostRows, int kVectors, class Weights>
  void sweep(const Weights& weights, int column) {
    // Tiles are about equal, since one of a row or two has too few sums to hide their latency.
    for (int first = 0, tiles_left = ceil_div(rows, kMostRows); tiles_left > 0; --tiles_left) {
      with_constant<kMostRows>((rows - first) / tiles_left, [&](auto tile_rows) {
        tile<tile_rows(), kVectors>(weights, first, column);
        first += tile_rows();
      });
      ahead += stride * words * E::kSteps;
    }
  }

  using Buffer = Words[kMaxSteps][kBufferedVectors];
  void sweep_buffer(const Buffer& buffer, int column);

 private:
  template <int kRows, int kVectors, class Weights>
  void tile(const Weights& weights, int first, int column) {
    const auto* tile_x = x + first;
    const uint8_t* next = ahead;
    Floats partial[kRows][kVectors] = {};
    for (int word = 0; word < words; ++word) {
#pragma GCC unroll 12
      for (int step = 0; step < E::kSteps; ++step, next += stride) {
        __builtin_prefetch(next);
        Words w[kVectors];
#pragma GCC unroll 12
        for (int v = 0; v < kVectors; ++v) w[v] = weights(word, step, v);
#pragma GCC unroll 12
        for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 12
          for (int v = 0; v < kVectors; ++v) {
            partial[r][v] = E::add_product(partial[r][v], w[v], tile_x[r][word * E::kSteps + step]);
          }
        }
      }
    }
    Sums* const tile_sums = sums + first;
#pragma GCC unroll 12
    for (int v = 0; v < kVectors; ++v) {
      const Floats scale = load(scales + column + v * kLanes);
#pragma GCC unroll 12
      for (int r = 0; r < kRows; ++r) {
        float* sum = tile_sums[r] + column + v * kLanes;
        store(sum, multiply_add(partial[r][v], scale, load(sum)));
      }
    }
  }
};

}  // namespace opyard::OPYARD_TARGET
