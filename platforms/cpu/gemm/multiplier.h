// How the quantised kernels reach their main loops. Nothing here depends on the level, since the
// loops are compiled for more instruction sets than the kernels are.
#pragma once

#include "ops/common/panels.h"
#include "platforms/cpu/schedule.h"

namespace opyard {

constexpr int kMaxRows = 96;  // tokens that are multiplied in one pass over a panel

using Sums = float[kPanelWidth];

// What the main loop needs of the sum of some activations. Weights are *symmetric* if their format
// has no zero points and no minimums, so that one byte stands for 0 in all of them.
union ActivationSum {
  int32_t dot_start;  // for symmetric weights: the sum of the codes, times minus that byte
  float of_values;    // for the others: the sum of the values that the codes stand for
};

// Some channels of a row, rounded to int8. They are in the order of the weights' codes in a word:
// under codes of 4 bits, each eight have their even channels first.
struct Int8Block {
  static constexpr int kChannels = 32, kLargestCode = 127;

  int8_t codes[kChannels];
  float scale;
  ActivationSum sum, half_sums[2];
};

// sums[r] = rows[r] times a whole panel. A row is 16-bit floats, or else an array of Int8Block.
// Its result does not depend on `count` or on its place among the rows.
using PanelMultiplier = void (*)(const Panels& weights, int64_t expert, int64_t panel,
                                 int64_t group_size, const void* const* rows, int count,
                                 Sums* sums);

constexpr int kQuarterWidth = kPanelWidth / cpu_schedule::kQuarters;

// The same bits, for one row of Int8Block and the kQuarterWidth columns from `column` on.
using QuarterMultiplier = void (*)(const Panels& weights, int64_t panel, int column,
                                   int64_t group_size, const void* row, Sums* sums);

// How the main loops of one format and level want their rows.
struct RowForm {
  bool for_nibbles;  // the weights' codes have 4 bits
  bool for_symmetric;
  int zero_byte;  // of symmetric weights
};

struct Int8Multipliers {
  RowForm row_form;
  PanelMultiplier panel;
  QuarterMultiplier quarter;
};

// sums[r] += rows[r][channel : channel + depth] times one slab of a format without subgroups.
using SlabMultiplier = void (*)(const void* header, const void* pieces, int depth,
                                const void* const* rows, int count, int64_t channel, Sums* sums);

struct HalfMultipliers {
  PanelMultiplier panel;
  SlabMultiplier slab;
};

// Those of the level that was chosen. `half` is the dtype of the activations. They may throw, so
// call them before any thread starts.
HalfMultipliers half_multipliers(Format, DType half);
Int8Multipliers int8_multipliers(Format, DType half);

}  // namespace opyard
