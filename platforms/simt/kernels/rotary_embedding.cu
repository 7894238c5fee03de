#include "generated/ops/rotary_embedding.h"

#include "platforms/simt/rotary.h"

namespace opyard::OPYARD_TARGET {
namespace {

// The grid's heads are those of the query, and then those of the key.
template <class T>
__global__ void rotate_heads(const Rotary rotary, const Heads query, const Heads key,
                             int64_t query_heads, const HeadGrid grid) {
  begin_kernel();
  grid.for_each([&](int64_t token, int64_t head) {
    T* row = head < query_heads ? query.row<T>(token, head) : key.row<T>(token, head - query_heads);
    rotary.rotate(token, [&](int64_t column) { return to_float(row[column]); }, row);
  });
}

void run(const RotaryEmbedding& op, const Context& context) {
  const Heads key = op.key.present ? Heads(op.key) : Heads();
  const HeadGrid grid{op.T, op.Hq + (op.key.present ? op.Hk : 0)};
  with_float_type(op.query.dtype, [&](auto type) {
    launch(rotate_heads<decltype(type)>, grid.blocks(), kThreads, context, Rotary(op),
           Heads(op.query), key, op.Hq, grid);
  });
}

}  // namespace

const Kernel rotary_embedding = kernel_of<RotaryEmbedding, run>();

}  // namespace opyard::OPYARD_TARGET
