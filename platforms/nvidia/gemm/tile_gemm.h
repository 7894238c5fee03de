// A tensor-core main loop for any shape, on packed weights or plain ones.
//
// A thread block multiplies one panel by up to kTokens tokens. The weights are the MMA's 16-row
// operand and the tokens its 8-column one, so a small batch wastes little. Warp w owns the panel's
// columns 8w + (0..7) and 32 + 8w + (0..7), which gives a lane both a gate and its up.
//
// A dot product does not depend on the order of a step's channels, so each lane of a quad takes
// whichever of them lie together in the weights. The MMA multiplies by the codes' values, which are
// exact, and each group's sum is then scaled in float32.
#pragma once

#include "generated/decoders/nvidia.h"
#include "platforms/nvidia/gemm/decoder.h"
#include "platforms/simt/chunk.h"

namespace opyard::nvidia {

constexpr int kGemmThreads = 128;

// Calls `body` with one of the results of tile_tokens, as a compile-time constant.
template <class Body>
void with_tile_tokens(int tokens, Body body) {
  if (tokens == 8) return body(std::integral_constant<int, 8>{});
  if (tokens == 16) return body(std::integral_constant<int, 16>{});
  if (tokens == 32) return body(std::integral_constant<int, 32>{});
  if (tokens == 64) return body(std::integral_constant<int, 64>{});
  fail(OPYARD_UNSUPPORTED_ERROR, "the tiled kernel has no tile of %d tokens", tokens);
}

// `Weights` is one panel. It has:
//
//   kPacked, groups, group_size   where a format has subgroups, each of those counts as a group
//   piece(column, number)   where a piece of a column is
//   header_loader(column)   a function that loads a group's header for that column
//   header(loaded, column)  the ColumnHeader for what that function loaded
template <class Format, class T, int kTokens>
class TileGemm {
 public:
  // Thread i < kTokens passes token i's row, or null to leave it out. For the other tokens, the
  // threads between them call `emit(token, column, its sum, the sum of column + 32)`.
  template <class Weights, class Emit>
  __device__ static void run(const Weights& weights, const T* row, Emit emit) {
    __shared__ Shared shared;
    __syncthreads();  // an earlier tile may still be reading
    if (threadIdx.x < kTokens) shared.rows[threadIdx.x] = row;
    __syncthreads();

    TileGemm gemm;
    constexpr bool kHasShortRuns = kStageChannels < kLongRunChannels || Format::kHasSubgroups;
    constexpr int kRun = kHasShortRuns ? 1 : kLongRunChannels / kStep;
    if (kRun == 1 || weights.group_size % (kRun * kStep) == 0) {
      gemm.template multiply<kRun>(weights, shared);
    } else {
      gemm.template multiply<1>(weights, shared);
    }
#pragma unroll
    for (int i = 0; i < 2 * kTiles; ++i) {
      const int tile = i / 2, token = tile * 8 + threadIdx.x % 4 * 2 + i % 2;
      const float (&sums)[4] = gemm.sums_[tile];
      if (shared.rows[token]) emit(token, column(), sums[i % 2], sums[2 + i % 2]);
    }
  }

 private:
  using Record = DeviceRecord<Format>;
  using Piece = typename Record::Piece;
  using Decoder = PairDecoder<Format, T>;

  static constexpr int stage_channels() {
    if (kTokens == 64) return 64;
    if (kTokens <= 16 && Format::kBits == 4) return 256;
    return 128;
  }

  static constexpr int kTiles = kTokens / 8, kLongRunChannels = 128;
  static constexpr int kStep = kStepChannels<Format>, kStageChannels = stage_channels();
  static constexpr int kStepPieces = kStep / Record::kPieceChannels, kStepChunks = kStep / kChunk;
  static constexpr int kStageSteps = kStageChannels / kStep;
  static constexpr int kStagePieces = kStageSteps * kStepPieces;  // of a column
  static constexpr int kStageChunks = kStageSteps * kStepChunks;  // of a token

  // Padded, against bank conflicts.
  struct Stage {
    Piece weights[kPanelWidth][kStagePieces + 1];
    uint4 tokens[kStageChunks][kTokens + 2];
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
    const uint32_t first_step = stage_number * kStageSteps;
    // Neighbouring threads take what is next to each other in memory.
#pragma unroll
    for (int turn = 0; turn < kStagePieces * kPanelWidth / kGemmThreads; ++turn) {
      const uint32_t i = turn * kGemmThreads + threadIdx.x;
      const int column = Weights::kPacked ? i % kPanelWidth : i / kStagePieces;
      const uint32_t piece = Weights::kPacked ? i / kPanelWidth : i % kStagePieces;
      const uint32_t number = first_step * kStepPieces + piece;
      if (number < steps * kStepPieces) {
        copy_async<sizeof(Piece)>(&stage.weights[column][piece], weights.piece(column, number));
      }
    }
#pragma unroll
    for (int turn = 0; turn < kTokens * kStageChunks / kGemmThreads; ++turn) {
      const uint32_t i = turn * kGemmThreads + threadIdx.x;
      const uint32_t chunk = i % kStageChunks, token = i / kStageChunks;
      if (first_step + chunk / kStepChunks >= steps || !shared.rows[token]) continue;
      const T* from = shared.rows[token] + (first_step * kStep + chunk * kChunk);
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

  // This lane's pair `pair` of a column's codes for a step, in the low bits of a word's halves.
  template <bool kPacked>
  __device__ static uint32_t pair_codes(const Piece* pieces, int pair) {
    if constexpr (kPacked) {
      constexpr int kPairs = DevicePacking<Format>::kPairs;
      return lane_codes(pieces[pair / kPairs]) >> (pair % kPairs * Format::kBits);
    } else {
      // The lane takes eight codes in a row: the two nibbles of a byte are a pair, or two bytes
      // are.
      static_assert(kStep == 32);
      const auto* words = reinterpret_cast<const uint32_t*>(pieces) + threadIdx.x % 4 * kStepPieces;
      if (Format::kBits == 4) return __byte_perm(words[0], words[0] >> 4, 0x0400 + pair * 0x0101);
      return __byte_perm(words[pair / 2], 0, 0x0100 + pair % 2 * 0x0202);
    }
  }

  // The channels of a token that match those pairs.
  template <bool kPacked>
  __device__ static void read_token(const Stage& stage, int step, int token,
                                    uint32_t (&pairs)[kStepChunks]) {
    const auto chunk = [&](int number) -> auto& {
      return stage.tokens[step * kStepChunks + number][token];
    };
    if constexpr (kPacked) {
      for (int i = 0; i < kStepChunks; ++i) pairs[i] = (&chunk(i).x)[threadIdx.x % 4];
    } else {
      const uint4 whole = chunk(threadIdx.x % 4);
      for (int i = 0; i < kStepChunks; ++i) pairs[i] = (&whole.x)[i];
    }
  }

  template <bool kPacked>
  __device__ __forceinline__ void multiply_step(const Stage& stage, int step,
                                                const ColumnHeader (&headers)[2]) {
    constexpr int kMmas = kStep / 16;
    uint32_t a[kMmas][4];
#pragma unroll
    for (int i = 0; i < 4 * kMmas; ++i) {
      const int half = i % 2, pair = i / 2;
      const Piece* pieces = &stage.weights[column() + half * kGateWidth][step * kStepPieces];
      const uint32_t codes = pair_codes<kPacked>(pieces, pair);
      a[i / 4][i % 4] = pair_bits(pair_values<Format, T>(headers[half], codes, pair));
    }
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      uint32_t x[kStepChunks];
      read_token<kPacked>(stage, step, tile * 8 + column() % 8, x);
#pragma unroll
      for (int i = 0; i < kMmas; ++i) {
        mma<T>(partial_[tile], a[i], x[2 * i], x[2 * i + 1]);
        if constexpr (Format::kHasMinimum) {
          sum_channels<T>(token_sums_[tile], x[2 * i], x[2 * i + 1]);
        }
      }
    }
  }

  __device__ __forceinline__ void finish_group(const ColumnHeader (&headers)[2]) {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const ColumnHeader& header = headers[i / 2];
        sums_[tile][i] += partial_[tile][i] * Decoder::scale(header);
        if constexpr (Format::kHasMinimum) {
          sums_[tile][i] += token_sums_[tile][i] * Decoder::minimum(header);
        }
        partial_[tile][i] = token_sums_[tile][i] = 0;
      }
    }
  }

  // No group ends within a run of kRun steps, so a run has no branch.
  template <int kRun, class Weights>
  __device__ __forceinline__ void multiply(const Weights& weights, Shared& shared) {
    const int groups = weights.groups, group_steps = weights.group_size / kStep;
    const int steps = groups * group_steps;
    for (int stage = 0; stage < kStages - 1; ++stage) fetch(weights, shared, stage, steps);

    // Headers are loaded one group ahead, to hide their latency.
    const decltype(weights.header_loader(0)) loaders[] = {
        weights.header_loader(column()), weights.header_loader(column() + kGateWidth)};
    decltype(loaders[0](0)) next_headers[] = {loaders[0](0), loaders[1](0)};
    ColumnHeader headers[2];
    int next_group = 0, left_in_group = 0;
    for (int stage = 0; stage * kStageSteps < steps; ++stage) {
      wait_for_copies<kStages - 2>();
      __syncthreads();
      fetch(weights, shared, stage + kStages - 1, steps);
#pragma unroll 1
      for (int first = 0; first < kStageSteps && stage * kStageSteps + first < steps;
           first += kRun) {
        if (left_in_group == 0) {
          left_in_group = group_steps;
          next_group = min(next_group + 1, groups - 1);
          for (int half = 0; half < 2; ++half) {
            headers[half] = weights.header(next_headers[half], column() + half * kGateWidth);
            next_headers[half] = loaders[half](next_group);
          }
        }
#pragma unroll
        for (int step = 0; step < kRun; ++step) {
          multiply_step<Weights::kPacked>(shared.stages[stage % kStages], first + step, headers);
        }
        left_in_group -= kRun;
        if (left_in_group == 0) finish_group(headers);
      }
    }
  }

  float sums_[kTiles][4] = {};
  float partial_[kTiles][4] = {}, token_sums_[kTiles][4] = {};  // of the current group
};

}  // namespace opyard::nvidia
