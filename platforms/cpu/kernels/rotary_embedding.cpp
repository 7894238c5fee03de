#include "generated/ops/rotary_embedding.h"

#include "platforms/cpu/heads.h"
#include "platforms/cpu/parallel.h"
#include "platforms/cpu/rotary.h"

namespace opyard::OPYARD_TARGET {
namespace {

void run(const RotaryEmbedding& op, const Context& context) {
  with_float_type(op.query.dtype, [&](auto type) {
    using T = decltype(type);
    parallel_for(threads_for(context, op.query.count()), op.T, [&](int64_t token) {
      const Rotation rotation(op, token);
      for (int64_t h = 0; h < op.Hq; ++h) rotation.apply(head_of<T>(op.query, token, h));
      for (int64_t h = 0; h < op.Hk; ++h) rotation.apply(head_of<T>(op.key, token, h));
    });
  });
}

}  // namespace

const Kernel rotary_embedding = kernel_of<RotaryEmbedding, run>();

}  // namespace opyard::OPYARD_TARGET
