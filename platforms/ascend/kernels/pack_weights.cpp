#include "generated/ops/pack_weights.h"

#include "platforms/ascend/weights.h"

namespace opyard::ascend {
namespace {

void pack_codes(const PackWeights& op, const Weights& weights, Launcher& launcher) {
  for_blocks_of_rows(launcher, op.E, op.N, [&](int64_t expert, int64_t first, int64_t rows) {
    Array bytes = Array(launcher, op.qweight).narrow(0, expert, 1).narrow(1, first, rows);
    if (op.order.present) {
      const Indices order(Array(launcher, op.order).narrow(0, expert, 1).view({op.K}), op.K);
      const Array codes = bytes_to_codes(bytes, weights.bits, 2).select(2, order.clamped);
      bytes = codes_to_bytes(codes, weights.bits, 2);
    }
    flip_nibbles(bytes, weights.codes.narrow(0, expert, 1).narrow(1, first, rows));
  });
}

void steps(const PackWeights& op, Launcher& launcher) {
  if (op.packed.count() == 0) return;
  launcher.clear(op.packed);
  const Weights weights(Array(launcher, op.packed), op.format, op.group_size, op.scales.dtype);
  pack_codes(op, weights, launcher);
  weights.scales.narrow(2, 0, op.N).assign(Array(launcher, op.scales).transpose());

  const Array zeros = weights.zeros.narrow(1, 0, op.N);
  if (op.qzeros.present) {
    zeros.assign(bytes_to_codes(Array(launcher, op.qzeros), weights.bits, 1).narrow(1, 0, op.N));
  } else {
    zeros.fill(1 << (weights.bits - 1));
  }
  flip_nibbles(weights.zeros, weights.zeros);
}

}  // namespace

const Kernel pack_weights = kernel_of_steps<PackWeights, steps>();

}  // namespace opyard::ascend
