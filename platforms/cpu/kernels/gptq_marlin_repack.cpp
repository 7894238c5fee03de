#include "generated/ops/gptq_marlin_repack.h"

#include "platforms/cpu/marlin.h"

namespace opyard::OPYARD_TARGET {
namespace {

void run(const GptqMarlinRepack& op, const Context& context) {
  write_marlin(op, context, [&](int64_t k, int64_t n) -> uint32_t {
    if (op.perm.present) k = op.perm.as<int32_t>()[k];
    if (k < 0 || k >= op.size_k) return 0;
    const uint64_t bit = k * op.num_bits;
    return op.b_q_weight.as<uint32_t>()[bit / 32 * op.size_n + n] >> bit % 32;
  });
}

}  // namespace

const Kernel gptq_marlin_repack = kernel_of<GptqMarlinRepack, run>();

}  // namespace opyard::OPYARD_TARGET
