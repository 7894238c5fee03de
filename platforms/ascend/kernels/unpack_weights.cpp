#include "generated/ops/unpack_weights.h"

#include "platforms/ascend/weights.h"

namespace opyard::ascend {
namespace {

// Puts each of a row's codes back at its channel.
Array unordered(const Array& bytes, const Array& order, int bits) {
  const int64_t K = order.count(), rows = bytes.shape[1];
  const Indices channels(order.view({K}), K);
  channels.clamped.fill_where(channels.is_outside, K);  // a spare channel takes these
  const Array by_channel = zeros(*bytes.launcher, DType::int32, {K + 1, rows});
  by_channel.put_rows(channels.clamped, bytes_to_codes(bytes, bits, 2).view({rows, K}).transpose());
  return codes_to_bytes(by_channel.narrow(0, 0, K).transpose(), bits, 1).view(bytes.sizes());
}

void steps(const UnpackWeights& op, Launcher& launcher) {
  if (op.qweight.count() == 0) return;
  const Weights weights(Array(launcher, op.packed), op.layout);
  for_blocks_of_rows(launcher, op.E, op.N, [&](int64_t expert, int64_t first, int64_t rows) {
    const Array bytes = Array(launcher, op.qweight).narrow(0, expert, 1).narrow(1, first, rows);
    flip_nibbles(weights.codes.narrow(0, expert, 1).narrow(1, first, rows), bytes);
    if (!op.order.present) return;
    bytes.assign(unordered(bytes, Array(launcher, op.order).narrow(0, expert, 1), weights.bits));
  });
  Array(launcher, op.scales).assign(weights.scales.narrow(2, 0, op.N).transpose());

  if (!op.qzeros.present) return;
  const Array zeros = scratch(launcher, DType::uint8, weights.zeros.sizes());
  flip_nibbles(weights.zeros, zeros);
  const Array bytes = codes_to_bytes(zeros.to(DType::int32), weights.bits, 1);
  Array(launcher, op.qzeros).assign(bytes.narrow(1, 0, op.qzeros.shape[1]));
}

}  // namespace

const Kernel unpack_weights = kernel_of_steps<UnpackWeights, steps>();

}  // namespace opyard::ascend
