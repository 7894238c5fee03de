#include "generated/ops/quantized_embedding.h"

#include "platforms/ascend/weights.h"

namespace opyard::ascend {
namespace {

// The codes in some rows of the table's flipped bytes, as floats [T, G, codes in a group].
Array look_up(const Array& table, const Array& ids, int bits, int64_t groups) {
  Launcher& launcher = *table.launcher;
  const Array rows = table.select(1, ids);
  // The flip takes whole words.
  const Array flipped = zeros(launcher, DType::uint8, {ceil_div(rows.count(), 4) * 4});
  flipped.view(rows.sizes()).assign(rows);
  flip_nibbles(flipped, flipped);
  const Array codes = bytes_to_codes(flipped.view(rows.sizes()), bits, 2).to_float();
  return codes.view({ids.count(), groups, codes.shape[2] / groups});
}

void steps(const QuantizedEmbedding& op, Launcher& launcher) {
  if (op.T == 0) return;
  const Array out(launcher, op.out);
  if (op.vocab_size == 0) return out.fill(0);
  const Weights weights(Array(launcher, op.packed), op.layout);
  const Indices ids(Array(launcher, op.ids), op.vocab_size);
  const Array values = look_up(weights.codes, ids.clamped, weights.bits, op.G);
  values -= look_up(weights.zeros, ids.clamped, /*bits=*/8, op.G);
  values *= weights.scales.select(2, ids.clamped).permute({2, 1, 0}).to_float();
  values *= op.scale;
  values.fill_where(ids.is_outside.view({op.T, 1, 1}), 0);
  out.assign(values.view({op.T, op.H}));
}

}  // namespace

const Kernel quantized_embedding = kernel_of_steps<QuantizedEmbedding, steps>();

}  // namespace opyard::ascend
