#include "generated/ops/fused_qk_norm_rope_cache.h"

#include "platforms/simt/rotary.h"

namespace opyard::OPYARD_TARGET {
namespace {

struct Preparation {
  Rotary rotary;
  Heads query, key, value;
  PagedHeads key_cache, value_cache;
  const int64_t* slot_mapping;
  const void *query_weight, *key_weight;  // may be null
  int64_t query_heads;
  float eps, clip;
};

// The norm, clip and rotation of a query's or key's head, by a warp. `out` may be `in`.
template <class T>
__device__ void prepare_head(const Preparation& p, int64_t token, const T* in, const T* weight,
                             T* out) {
  const int lane = threadIdx.x % kWarpSize, width = p.query.width;
  float scale = 1;
  if (weight) {
    float squares = 0;
#pragma unroll 1
    for (int column = lane; column < width; column += kWarpSize) {
      const float x = to_float(in[column]);
      squares += x * x;
    }
    // No lane goes on to write before all have read.
    scale = 1 / sqrtf(warp_sum(squares) / width + p.eps);
  }
  const auto read = [&](int64_t column) {
    float x = to_float(in[column]);
    if (weight) x = x * scale * to_float(weight[column]);
    return clipped(x, -p.clip, p.clip);
  };
  const int rotated = p.rotary.rotate(token, read, out);
#pragma unroll 1
  for (int column = rotated + lane; column < width; column += kWarpSize) {
    out[column] = from_float<T>(read(column));
  }
}

// The grid's heads are those of the query, and then the KV heads.
template <class T>
__global__ void prepare_heads(const Preparation p, const HeadGrid grid) {
  begin_kernel();
  grid.for_each([&](int64_t token, int64_t head) {
    if (head < p.query_heads) {
      T* query = p.query.row<T>(token, head);
      prepare_head(p, token, query, static_cast<const T*>(p.query_weight), query);
      return;
    }
    const int64_t kv_head = head - p.query_heads;
    const Slot slot = p.key_cache.slot(p.slot_mapping[token]);
    if (!slot.exists) return;
    prepare_head(p, token, p.key.row<T>(token, kv_head), static_cast<const T*>(p.key_weight),
                 p.key_cache.row<T>(slot, kv_head));
    const T* value = p.value.row<T>(token, kv_head);
    T* cached = p.value_cache.row<T>(slot, kv_head);
#pragma unroll 1
    for (int column = threadIdx.x % kWarpSize; column < p.value.width; column += kWarpSize) {
      cached[column] = from_float<T>(clipped(to_float(value[column]), -p.clip, p.clip));
    }
  });
}

void run(const FusedQkNormRopeCache& op, const Context& context) {
  const Preparation preparation{Rotary(op),
                                Heads(op.query),
                                Heads(op.key),
                                Heads(op.value),
                                PagedHeads::of_cache(op.key_cache),
                                PagedHeads::of_cache(op.value_cache),
                                op.slot_mapping.as<int64_t>(),
                                op.query_weight.data,
                                op.key_weight.data,
                                op.Hq,
                                float(op.eps),
                                op.clip.present ? float(op.clip.value) : INFINITY};
  const HeadGrid grid{op.T, op.Hq + op.Hk};
  with_float_type(op.query.dtype, [&](auto type) {
    launch(prepare_heads<decltype(type)>, grid.blocks(), kThreads, context, preparation, grid);
  });
}

}  // namespace

const Kernel fused_qk_norm_rope_cache = kernel_of<FusedQkNormRopeCache, run>();

}  // namespace opyard::OPYARD_TARGET
