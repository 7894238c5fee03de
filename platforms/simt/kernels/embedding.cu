#include "generated/ops/embedding.h"

#include "platforms/simt/chunk.h"

namespace opyard::OPYARD_TARGET {
namespace {

template <class T>
__global__ void look_up(const Embedding op, const ChunkGrid grid) {
  begin_kernel();
  const float scale = op.scale;
  grid.for_each([&](int64_t token, int64_t column, int64_t left) {
    const int64_t id = op.ids.index(token);
    Chunk chunk{};
    if (id >= 0 && id < op.V) {
      chunk = load(op.weight.row<T>(id) + column, left);
      for (int i = 0; i < kChunk; ++i) chunk[i] *= scale;
    }
    store(op.out.row<T>(token) + column, chunk, left);
  });
}

void run(const Embedding& op, const Context& context) {
  require_index_type(op.ids.dtype);
  const ChunkGrid grid{op.T, op.H};
  with_float_type(op.weight.dtype, [&](auto type) {
    launch(look_up<decltype(type)>, grid.blocks(), kThreads, context, op, grid);
  });
}

}  // namespace

const Kernel embedding = kernel_of<Embedding, run>();

}  // namespace opyard::OPYARD_TARGET
