// The packed layout of the CUDA-like platforms.
#pragma once

#include "ops/common/panels.h"
#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET {

constexpr int kPieceBytes = 16;  // a thread's widest load
using DevicePanels = Panels<kPieceBytes>;

// Channels go in pairs, dealt round a piece's four words. A pair takes the same field of a word's
// two halves, so one shift and one mask make it a pair of 16-bit numbers. At 4 bits:
//
//   word w:  low half   2w      2w + 8   2w + 16   2w + 24
//            high half  2w + 1  2w + 9   2w + 17   2w + 25
//
// That is what lane w of a quad holds of a matrix instruction's operand.
struct DeviceLayout {
  static constexpr int kPieceBytes = OPYARD_TARGET::kPieceBytes;
  static constexpr bool kPairsRows = true, kShuffles = true;

  OPYARD_HOST_DEVICE static int place(int v, int bit) {
    return (v / 2 % 4 * 2 + v % 2) * (16 / bit) + v / 8;
  }
};

template <bool kPack>
__global__ void move_rows(const PanelRows<DeviceLayout> rows, int64_t experts) {
  begin_kernel();
  const int64_t each = rows.rows_per_expert();
  for (int64_t row = first_thread(); row < experts * each; row += all_threads()) {
    kPack ? rows.pack(row / each, row % each) : rows.unpack(row / each, row % each);
  }
}

template <bool kPack, class Op>
void move_weights(const Op& op, const Context& context) {
  const PanelRows<DeviceLayout> rows(op);
  const int64_t blocks = blocks_for(ceil_div(op.E * rows.rows_per_expert(), kThreads));
  launch(move_rows<kPack>, blocks, kThreads, context, rows, op.E);
}

}  // namespace opyard::OPYARD_TARGET
