// The main loop for one row of input and quantised weights, in float32. Memory is the limit, so a
// panel is shared among several blocks, and a block's threads form teams that share out the
// channels.
#pragma once

#include "platforms/simt/gemm/panel_loads.h"

namespace opyard::OPYARD_TARGET {

struct RowLoop {
  // A thread has two columns, and a team's pieces fill a cache line for each.
  static constexpr int kTeamThreads = 8, kTeams = kThreads / kTeamThreads;
  static constexpr int kRows = 1, kPanelParts = kGateWidth / kTeamThreads, kBlocks = 3;
  static constexpr int kRoundChannels = kThreads * kChunk;

  template <class Format, class T, class Panel, class RowOf, class Write>
  __device__ static void multiply(const Panel& panel, int part, RowOf row_of, Write write) {
    using Step = LoadedStep<Format, T, Panel>;
    constexpr int kStep = kStepChannels<Format>, kTurns = kRoundChannels / kStep / kTeams;
    // The padding starts neighbouring teams' steps in different banks.
    alignas(16) __shared__ float inputs[kTurns * kTeams][kStep + 4];
    __shared__ float of_team[2][kTeams][kTeamThreads];
    const int team = threadIdx.x / kTeamThreads, member = threadIdx.x % kTeamThreads;
    const int column = part * kTeamThreads + member, moved = threadIdx.x * kChunk;
    const T* row = row_of(0);

    float sums[2] = {};
    for (int first = 0; first < panel.channels(); first += kRoundChannels) {
      const auto channel_of = [&](int turn) { return first + (turn * kTeams + team) * kStep; };
      Step steps[kTurns][2];
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        if (channel_of(turn) >= panel.channels()) break;
        steps[turn][0] = Step::of(panel, column, channel_of(turn));
        steps[turn][1] = Step::of(panel, column + kGateWidth, channel_of(turn));
      }
      const Loading<T> chunk = load_inputs(panel, row, first + moved);
      __syncthreads();  // the last round is still being read
      store_aligned(&inputs[moved / kStep][moved % kStep], chunk.read());
      __syncthreads();
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) {
        if (channel_of(turn) >= panel.channels()) break;
        add_step<Format>(steps[turn], inputs[turn * kTeams + team], sums);
      }
    }

    for (int i = 0; i < 2; ++i) of_team[i][team][member] = sums[i];
    __syncthreads();
    if (team != 0) return;
    for (int other = 1; other < kTeams; ++other) {
      for (int i = 0; i < 2; ++i) sums[i] += of_team[i][other][member];
    }
    write(0, column, sums[0], sums[1]);
  }

 private:
  template <class Format, class Step>
  __device__ static void add_step(const Step (&steps)[2], const float* inputs, float (&sums)[2]) {
    float dots[2] = {}, total = 0;
#pragma unroll
    for (int k = 0; k < kStepChannels<Format>; ++k) {
      dots[0] += steps[0].value(k) * inputs[k];
      dots[1] += steps[1].value(k) * inputs[k];
      total += inputs[k];
    }
    for (int i = 0; i < 2; ++i) {
      sums[i] += dots[i] * steps[i].scale();
      if (Format::kHasMinimum) sums[i] += total * steps[i].minimum();
    }
  }
};

}  // namespace opyard::OPYARD_TARGET
