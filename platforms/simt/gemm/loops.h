// The main loops for quantised weights. A block takes a loop's kRows rows, and one of the
// parts of a panel's columns. `multiply` is otherwise like multiply_panel. A processor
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
  static constexpr int kRows = kTileRows, kBlocks = 3;

  static int panel_parts(int64_t /*panels*/) { return 1; }

  template <class Format, class T, class Panel, class RowOf, class Write>
  __device__ static void multiply(const Panel& panel, PanelPart, RowOf row_of, Write write) {
    multiply_panel<Format, T>(panel, row_of, write);
  }
};
#endif

struct PanelTask {
  uint32_t tile, panel;
  PanelPart part;
};

// A kernel's tasks. Neighbours share their rows.
struct PanelTasks {
  int parts;
  int64_t count;
  Divisor by_parts, by_panels;

  template <class Loop>
  static PanelTasks of(int64_t tiles, const Panels& weights) {
    const int parts = Loop::panel_parts(tiles * weights.count);
    const int64_t count = tiles * weights.count * parts;
    if (count > INT32_MAX) fail(OPYARD_UNSUPPORTED_ERROR, "out: is too large for one call");
    return {parts, count, Divisor(parts), Divisor(weights.count)};
  }

  __device__ PanelTask operator[](uint32_t number) const {
    const uint32_t whole = by_parts.quotient(number);
    return {by_panels.quotient(whole),
            by_panels.remainder(whole),
            {int(by_parts.remainder(number)), parts}};
  }
};

}  // namespace opyard::OPYARD_TARGET
