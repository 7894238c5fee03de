#include "generated/ops/fused_qk_norm_rope_cache.h"

#include "platforms/simt/chunk.h"
#include "platforms/simt/divisor.h"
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

// The usual heads have a quicker way. A team of lanes takes a head, and each lane a chunk from each
// half of it, so all of a lane's loads are wide and start together.
struct Teams {
  int lanes;           // a power of two
  uint32_t all_heads;  // the queries, keys and values of all the tokens
  Divisor by_lanes, by_heads, by_page_size;
};

bool suits_teams(const FusedQkNormRopeCache& op) {
  const int64_t lanes = op.D / (2 * kChunk);
  const bool has_usual_heads = op.is_neox && op.R == op.D && op.D == 2 * kChunk * lanes &&
                               lanes > 0 && kWarpSize % lanes == 0;
  return has_usual_heads && op.T * (op.Hq + 2 * op.Hk) * lanes < INT32_MAX - kThreads &&
         op.pages * op.B < INT32_MAX;
}

template <class T>
__global__ void prepare_heads_in_teams(const Preparation p, const Teams teams, uint32_t kv_heads) {
  const uint32_t team = teams.by_lanes.quotient(first_thread());
  const int first = teams.by_lanes.remainder(threadIdx.x) * kChunk, half = teams.lanes * kChunk;
  // Lanes past the end still take part in the shuffles.
  const uint32_t number = team < teams.all_heads ? team : 0;
  const uint32_t token = teams.by_heads.quotient(number);
  uint32_t head = teams.by_heads.remainder(number);
  const bool is_query = head < p.query_heads, is_value = head >= p.query_heads + kv_heads;
  if (!is_query) head -= p.query_heads + (is_value ? kv_heads : 0);
  T* in = p.query.row<T>(token, head);
  const void* weight = p.query_weight;
  if (!is_query) {
    in = is_value ? p.value.row<T>(token, head) : p.key.row<T>(token, head);
    weight = is_value ? nullptr : p.key_weight;
  }
  if (weight && token == 0) {
    for (int i = 0; i < 2; ++i)
      prefetch_line_to_l2(static_cast<const T*>(weight) + i * half + first);
  }
  begin_kernel();

  const int64_t position = p.rotary.positions[token], slot = p.slot_mapping[token];
  Loading<T> loaded[2], weights[2];
  for (int i = 0; i < 2; ++i) {
    loaded[i] = start_load(in + i * half + first, kChunk);
    if (weight) weights[i] = start_load(static_cast<const T*>(weight) + i * half + first, kChunk);
  }
  const bool rotates = !is_value && position >= 0 && position < p.rotary.table_rows;
  Chunk cosines, sines;
  if (rotates) {
    const float* row = p.rotary.table + position * 2 * half + first;
    cosines = load(row, kChunk);
    sines = load(row + half, kChunk);
  }

  Chunk x[] = {loaded[0].read(), loaded[1].read()};
  float squares = 0;
  for (int i = 0; i < kChunk; ++i) squares += x[0][i] * x[0][i] + x[1][i] * x[1][i];
  for (int distance = 1; distance < teams.lanes; distance *= 2)
    squares += shuffle_xor(squares, distance);
  if (weight) {
    const float scale = 1 / sqrtf(squares / (2 * half) + p.eps);
    for (int j = 0; j < 2; ++j) {
      Chunk factors = weights[j].read();
      for (int i = 0; i < kChunk; ++i) x[j][i] = x[j][i] * scale * factors[i];
    }
  }
  if (p.clip != INFINITY) {
    for (Chunk& chunk : x) {
      for (float& value : chunk.values) value = clipped(value, -p.clip, p.clip);
    }
  }
  if (rotates) {
    for (int i = 0; i < kChunk; ++i) {
      const float a = x[0][i], b = x[1][i];
      x[0][i] = a * cosines[i] - b * sines[i];
      x[1][i] = b * cosines[i] + a * sines[i];
    }
  }

  if (team >= teams.all_heads) return;
  T* out = in;
  if (!is_query) {
    if (slot < 0 || slot >= p.key_cache.pages * p.key_cache.page_size) return;
    const Slot place{teams.by_page_size.quotient(slot), teams.by_page_size.remainder(slot), true};
    out = is_value ? p.value_cache.row<T>(place, head) : p.key_cache.row<T>(place, head);
  }
  for (int i = 0; i < 2; ++i) store(out + i * half + first, x[i], kChunk);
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
  with_float_type(op.query.dtype, [&](auto type) {
    using T = decltype(type);
    if (suits_teams(op)) {
      const int lanes = op.D / (2 * kChunk);
      const int64_t heads = op.Hq + 2 * op.Hk;
      const Teams teams{lanes, uint32_t(op.T * heads), Divisor(lanes), Divisor(heads),
                        Divisor(op.B)};
      return launch(prepare_heads_in_teams<T>, ceil_div(op.T * heads * lanes, kThreads), kThreads,
                    context, preparation, teams, uint32_t(op.Hk));
    }
    const HeadGrid grid{op.T, op.Hq + op.Hk};
    launch(prepare_heads<T>, grid.blocks(), kThreads, context, preparation, grid);
  });
}

}  // namespace

const Kernel fused_qk_norm_rope_cache = kernel_of<FusedQkNormRopeCache, run>();

}  // namespace opyard::OPYARD_TARGET
