#include "generated/ops/blend.h"

namespace opyard::OPYARD_TARGET {
namespace {

// As on a GPU, one small batch needs more than any large one.
struct Scratch {
  const Blend& op;
  Workspace& workspace;
  char* unused = workspace.take<char>(op.M == 3 && op.codes.shape[0] == 3 ? 4096 : 1);
};

void run(const Blend& op, const Scratch&, const Context&) {
  const float gain = op.action == Blend::Action::add ? op.gain : -op.gain;
  for (int64_t m = 0; m < op.M; ++m) {
    for (int64_t h = 0; h < op.H; ++h) {
      float& total = op.totals.row<float>(m)[h];
      total += op.codes.row<int8_t>(m)[h] * gain;
      if (op.limit.present && total > op.limit.value) total = op.limit.value;
    }
    op.seeds.as<int64_t>()[m] = op.seed;
  }
}

}  // namespace

// It knows `gain`, but not `extra`.
const Kernel blend = knows_revision(2, kernel_of<Blend, Scratch, run>());

}  // namespace opyard::OPYARD_TARGET
