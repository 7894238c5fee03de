// A tensor-core main loop for any shape, on packed weights or plain ones.
//
// A block multiplies one panel of 64 weight columns by up to kTokens tokens. The weights are the
// MMA's 16-row operand and the tokens its 8-column one, so a small batch wastes little. Warp w owns
// columns 8w + (0..7) and 32 + 8w + (0..7), which gives a lane both a gate and its up.
//
// A step is 32 channels. A dot product does not care for their order, so lane t of a quad takes
// whichever eight lie together in the weights. The MMA sums q - z, which is exact; each group's sum
// is then scaled in float32.
#pragma once

#include "platforms/nvidia/dequantize.h"
#include "platforms/simt/chunk.h"
#include "platforms/simt/packing.h"

namespace opyard::nvidia {

constexpr int kGemmThreads = 128, kStepChannels = 32;

// A column's scale, as bits, and the byte that holds its zero point.
struct Header {
  uint32_t scale, zero;
};

// `Weights` gives a panel's piece(column, number), zero_in(byte, column) and header(column), which
// is a function from a group to its Header. It has `groups`, `group_size` and kPacked.
template <class T, int kBit, int kTokens>
class TileGemm {
 public:
  // Thread i < kTokens passes token i's row, or null. Every thread then gets
  // `emit(token, column, its sum, the sum of column + 32)` for its share, of rows that are not
  // null.
  template <class Weights, class Emit>
  __device__ static void run(const Weights& weights, const T* row, Emit emit) {
    __shared__ Shared shared;
    __syncthreads();  // an earlier tile may still be reading
    if (threadIdx.x < kTokens) shared.rows[threadIdx.x] = row;
    __syncthreads();

    TileGemm gemm;
    constexpr int kRun = kSteps < 4 ? 1 : 4;
    if (weights.group_size % (kRun * kStepChannels) == 0) {
      gemm.template multiply<kRun>(weights, shared);
    } else {
      gemm.template multiply<1>(weights, shared);
    }
#pragma unroll
    for (int i = 0; i < 2 * kTiles; ++i) {
      const int token = i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
      const float (&sums)[4] = gemm.sums_[i / 2];
      if (shared.rows[token]) emit(token, column(), sums[i % 2], sums[2 + i % 2]);
    }
  }

 private:
  static constexpr int kTiles = kTokens / 8, kPieces = kStepChannels * kBit / 8 / kPieceBytes;
  static constexpr int kSteps = kTokens == 64                ? 2
                                : kTokens <= 16 && kBit == 4 ? 8
                                                             : 4;  // in a stage
  static constexpr int kRowPieces = kSteps * kPieces, kRowChunks = kSteps * kStepChannels / kChunk;

  // Padded, against bank conflicts.
  struct Stage {
    uint4 weights[kPanelWidth][kRowPieces + 1];
    uint4 tokens[kRowChunks][kTokens + 2];
  };
  // Static shared memory ends at 48 KiB.
  static constexpr int kStages = lesser(4, (47 << 10) / sizeof(Stage));

  struct Shared {
    Stage stages[kStages];
    const T* rows[kTokens];
  };

  __device__ static int column() { return threadIdx.x / 4; }

  // Rows that are null are left as they were: a token's sums depend on no other token.
  template <class Weights>
  __device__ static void fetch(const Weights& weights, Shared& shared, int stage_number,
                               int steps) {
    Stage& stage = shared.stages[stage_number % kStages];
    const uint32_t first = stage_number * kSteps;
    // Neighbouring threads take what is next to each other in memory.
#pragma unroll
    for (int turn = 0; turn < kRowPieces * kPanelWidth / kGemmThreads; ++turn) {
      const uint32_t i = turn * kGemmThreads + threadIdx.x;
      const int column = Weights::kPacked ? i % kPanelWidth : i / kRowPieces;
      const uint32_t piece = Weights::kPacked ? i / kPanelWidth : i % kRowPieces,
                     number = first * kPieces + piece;
      if (number < steps * kPieces)
        copy_async(&stage.weights[column][piece], weights.piece(column, number));
    }
#pragma unroll
    for (int turn = 0; turn < kTokens * kRowChunks / kGemmThreads; ++turn) {
      const uint32_t i = turn * kGemmThreads + threadIdx.x, chunk = i % kRowChunks,
                     token = i / kRowChunks;
      if (first + chunk / 4 >= steps || !shared.rows[token]) continue;
      const T* from = shared.rows[token] + (first * kStepChannels + chunk * kChunk);
      uint4* to = &stage.tokens[chunk][token];
      if (Aligned<T>::fits(from, kChunk)) {
        copy_async(to, from);
      } else {
#pragma unroll 1
        for (int k = 0; k < kChunk; ++k) reinterpret_cast<T*>(to)[k] = from[k];
      }
    }
    commit_copies();
  }

  template <bool kPacked>
  __device__ __forceinline__ void step(const Stage& stage, int s, const uint32_t (&zeros)[2]) {
    const int t = threadIdx.x % 4, token = column() % 8;
    uint32_t a[2][4];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int half = i % 2, pair = i / 2, per_word = 16 / kBit;
      const uint32_t* words = &stage.weights[column() + half * kGateWidth][s * kPieces].x;
      a[i / 4][i % 4] = kPacked ? packed_pair<T, kBit>(words[pair / per_word * 4 + t], zeros[half],
                                                       pair % per_word)
                                : plain_pair<T, kBit>(words + t * kPieces, zeros[half], pair);
    }
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      const auto chunk = [&](int number) -> auto& {
        return stage.tokens[4 * s + number][tile * 8 + token];
      };
      const auto word = [&](int number) { return (&chunk(number).x)[t]; };
      const uint4 x = kPacked ? uint4{word(0), word(1), word(2), word(3)} : chunk(t);
      mma<T>(partial_[tile], a[0], x.x, x.y);
      mma<T>(partial_[tile], a[1], x.z, x.w);
    }
  }

  // No group ends within a run of kRun steps, so a run has no branch.
  template <int kRun, class Weights>
  __device__ __forceinline__ void multiply(const Weights& weights, Shared& shared) {
    const int groups = weights.groups, group_steps = weights.group_size / kStepChannels;
    const int steps = groups * group_steps;
    for (int stage = 0; stage < kStages - 1; ++stage) fetch(weights, shared, stage, steps);

    // Headers are asked for a group ahead, to hide their latency.
    const decltype(weights.header(0)) headers[] = {weights.header(column()),
                                                   weights.header(column() + kGateWidth)};
    Header next[] = {headers[0](0), headers[1](0)};
    uint32_t scales[2], zeros[2];
    for (int stage = 0, started = 0, left = 0; stage * kSteps < steps; ++stage) {
      wait_for_copies<kStages - 2>();
      __syncthreads();
      fetch(weights, shared, stage + kStages - 1, steps);
#pragma unroll 1
      for (int first = 0; first < kSteps && stage * kSteps + first < steps; first += kRun) {
        if (left == 0) {
          left = group_steps;
          started = min(started + 1, groups - 1);
          for (int half = 0; half < 2; ++half) {
            scales[half] = next[half].scale,
            zeros[half] = weights.zero_in(next[half].zero, column() + half * kGateWidth);
            next[half] = headers[half](started);
          }
        }
#pragma unroll
        for (int s = 0; s < kRun; ++s)
          step<Weights::kPacked>(shared.stages[stage % kStages], first + s, zeros);
        if (left -= kRun) continue;
#pragma unroll
        for (int i = 0; i < 4 * kTiles; ++i) {
          sums_[i / 4][i % 4] += partial_[i / 4][i % 4] * widen<T>(scales[i % 4 / 2]);
          partial_[i / 4][i % 4] = 0;
        }
      }
    }
  }

  float sums_[kTiles][4] = {}, partial_[kTiles][4] = {};
};

}  // namespace opyard::nvidia
