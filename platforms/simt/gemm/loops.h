// The main loops for quantised weights. A block takes a loop's kRows rows, and one of the
// kPanelParts parts of a panel's columns. `multiply` is otherwise like multiply_panel. A processor
// should have the registers for kBlocks blocks.
#pragma once

#include "platforms/simt/gemm/row_loop.h"
#ifdef OPYARD_MATRIX_INSTRUCTIONS
#include "platforms/simt/gemm/matrix_loop.h"
#endif

namespace opyard::OPYARD_TARGET {

#ifdef OPYARD_MATRIX_INSTRUCTIONS
using TileLoop = MatrixLoop;
#else
struct TileLoop {
  static constexpr int kRows = kTileRows, kPanelParts = 1, kBlocks = 3;

  template <class Format, class T, class Panel, class RowOf, class Write>
  __device__ static void multiply(const Panel& panel, int /*part*/, RowOf row_of, Write write) {
    multiply_panel<Format, T>(panel, row_of, write);
  }
};
#endif

// A block's task, from its number. Neighbours share their rows.
template <class Loop>
struct PanelTask {
  int64_t tile, panel;
  int part;

  OPYARD_HOST_DEVICE static int64_t count(int64_t tiles, const Panels& weights) {
    return tiles * weights.count * Loop::kPanelParts;
  }

  __device__ PanelTask(int64_t number, const Panels& weights)
      : tile(number / Loop::kPanelParts / weights.count),
        panel(number / Loop::kPanelParts % weights.count),
        part(number % Loop::kPanelParts) {}
};

}  // namespace opyard::OPYARD_TARGET
