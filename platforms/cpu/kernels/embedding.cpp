#include "generated/ops/embedding.h"

#include "platforms/cpu/parallel.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
void look_up(const Embedding& op, int64_t token) {
  const int64_t id = op.ids.index(token);
  const T* row = 0 <= id && id < op.V ? op.weight.row<T>(id) : nullptr;
  T* out = op.out.row<T>(token);
  const float scale = op.scale;
  for (int64_t i = 0, left = op.H; left > 0; i += kLanes, left -= kLanes) {
    store(out + i, row ? load(row + i, left) * scale : Floats{}, left);
  }
}

void run(const Embedding& op, const Context& context) {
  require_index_type(op.ids.dtype);
  with_float_type(op.weight.dtype, [&](auto type) {
    parallel_for(threads_for(context, op.T * op.H), op.T,
                 [&](int64_t token) { look_up<decltype(type)>(op, token); });
  });
}

}  // namespace

const Kernel embedding = kernel_of<Embedding, run>();

}  // namespace opyard::OPYARD_TARGET
