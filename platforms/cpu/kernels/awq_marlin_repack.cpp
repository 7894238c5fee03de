#include "generated/ops/awq_marlin_repack.h"

#include "platforms/cpu/marlin.h"

namespace opyard::OPYARD_TARGET {
namespace {

void run(const AwqMarlinRepack& op, const Context& context) {
  write_marlin(op, context, [&](int64_t k, uint64_t n) {
    const uint64_t bit = (k * op.size_n + n) * op.num_bits;
    // AWQ keeps a word's even columns in its low half, and the odd ones in its high half.
    const int half = n % 2, bit_in_half = n / 2 * op.num_bits % 16;
    return op.b_q_weight.as<uint32_t>()[bit / 32] >> (16 * half + bit_in_half);
  });
}

}  // namespace

const Kernel awq_marlin_repack = kernel_of<AwqMarlinRepack, run>();

}  // namespace opyard::OPYARD_TARGET
