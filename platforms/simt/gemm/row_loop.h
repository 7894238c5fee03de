// The main loop for one row of input and quantised weights, in float32. A panel's columns are
// shared among several blocks, and a block's threads form teams that share out the channels. The
// teams meet only at the end, so that some compute while others wait for memory.
#pragma once

#include "platforms/simt/gemm/panel_loads.h"

namespace opyard::OPYARD_TARGET {

struct RowLoop {
  static constexpr int kRows = 1, kBlocks = 3;
  // A thread has two columns in each half of the panel, and a team has those of the block's part.
  static constexpr int kColumns = 4, kPanelThreads = kPanelWidth / kColumns;
  static constexpr int kLeastParts = 2, kMostParts = 8;
  static constexpr int kLeastTeams = kThreads / kPanelThreads * kLeastParts;

  // Takes the most parts whose blocks can all run at once, on a chip of about 130 processors.
  static int panel_parts(int64_t panels) {
    constexpr int kResidentBlocks = 130 * kBlocks;
    int parts = kLeastParts;
    while (parts < kMostParts && 2 * parts * panels <= kResidentBlocks) parts *= 2;
    return parts;
  }

  struct Teams {
    int count;
    int threads;  // in each team
    int mine;     // the number of this thread's team
    int member;   // this thread's number within its team

    __device__ explicit Teams(int parts)
        : count(kThreads / kPanelThreads * parts),
          threads(kPanelThreads / parts),
          mine(threadIdx.x * parts / kPanelThreads),
          member(threadIdx.x - mine * threads) {}
  };

  // What a team adds to the block's sums: `weight` times the products of a row with one panel.
  // The row is shared among `teams` teams, and `rank` is this team's number among them.
  template <class T>
  struct Share {
    const T* row;  // or null if the team adds nothing
    float weight;
    int rank, teams;
  };

  template <class Format, class T, class RowOf, class Write>
  __device__ static void multiply(const PackedPanel<Format, T>& panel, PanelPart part, RowOf row_of,
                                  Write write) {
    const Teams teams(part.count);
    add_up(panel, Share<T>{row_of(0), /*weight=*/1, teams.mine, teams.count}, part, write);
  }

  // Teams may have different panels. It calls begin_kernel itself, after its prefetches.
  template <class Format, class T, class Write>
  __device__ static void add_up(const PackedPanel<Format, T>& panel, const Share<T>& share,
                                PanelPart part, Write write) {
    constexpr int kStep = kStepChannels<Format>;
    const Teams teams(part.count);
    const int width = 2 * teams.threads;  // of the part, in each half
    if (share.row) prefetch(panel, share, teams, part);
    begin_kernel();

    float sums[kColumns] = {};
    const int end = share.row ? panel.channels() : 0;
#pragma unroll 1
    for (int first = share.rank * kStep; first < end; first += share.teams * kStep) {
      add_step(panel, share.row, first, part.number * width + teams.member, teams.threads, sums);
    }

    __shared__ float of_warp[kWarps][2][kGateWidth / kLeastParts];
    __syncthreads();  // some threads may still be reading the last task's sums
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      float sum = share.row ? sums[i] * share.weight : 0;
#pragma unroll
      for (int distance = kPanelThreads / kMostParts; distance < kWarpSize; distance *= 2) {
        const float theirs = shuffle_xor(sum, distance);
        if (distance >= teams.threads) sum += theirs;
      }
      if (threadIdx.x % kWarpSize < teams.threads) {
        of_warp[threadIdx.x / kWarpSize][i % 2][i / 2 * teams.threads + teams.member] = sum;
      }
    }
    __syncthreads();
    if (threadIdx.x >= width) return;
    float totals[2] = {};
    for (const auto& halves : of_warp) {
      for (int half = 0; half < 2; ++half) totals[half] += halves[half][threadIdx.x];
    }
    write(0, part.number * width + threadIdx.x, totals[0], totals[1]);
  }

 private:
  // A panel's blocks run together, so their threads share out its first bytes.
  template <class Panel, class T>
  __device__ static void prefetch(const Panel& panel, const Share<T>& share, const Teams& teams,
                                  PanelPart part) {
    constexpr int kLinesOfThread = 3;
    const int threads = share.teams * kPanelThreads;
    const int mine = (part.number * share.teams + share.rank) * teams.threads + teams.member;
    for (int i = 0; i < kLinesOfThread; ++i) panel.prefetch_line(i * threads + mine);
  }

  template <class Format, class T>
  __device__ static void add_step(const PackedPanel<Format, T>& panel, const T* row, int first,
                                  int first_column, int column_stride, float (&sums)[kColumns]) {
    using Step = LoadedStep<Format, T, PackedPanel<Format, T>>;
    constexpr int kChunks = kStepChannels<Format> / kChunk;
    Step steps[kColumns];
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      steps[i] = Step::of(panel, first_column + i % 2 * kGateWidth + i / 2 * column_stride, first);
    }
    Loading<T> inputs[kChunks] = {};
    load_inputs(panel, row, first, inputs);

    float dots[kColumns] = {}, total = 0;
#pragma unroll
    for (int k = 0; k < kStepChannels<Format>; ++k) {
      const float x = inputs[k / kChunk].read()[k % kChunk];
#pragma unroll
      for (int i = 0; i < kColumns; ++i) dots[i] += steps[i].value(k) * x;
      total += x;
    }
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      sums[i] += dots[i] * steps[i].scale();
      if (Format::kHasMinimum) sums[i] += total * steps[i].minimum();
    }
  }
};

}  // namespace opyard::OPYARD_TARGET
