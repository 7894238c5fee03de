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
  uint32_t kv_heads, all_heads;  // the second counts the queries, keys and values of all the tokens
  Divisor by_heads, by_page_size;
};

bool suits_teams(const FusedQkNormRopeCache& op) {
  for (const Tensor* tensor : {&op.query, &op.key, &op.value, &op.key_cache, &op.value_cache,
                               &op.query_weight, &op.key_weight, &op.cos_sin_cache}) {
    if (!is_in_whole_chunks(*tensor)) return false;
  }
  const bool has_usual_heads = (op.D == 64 || op.D == 128) && op.R == op.D && op.is_neox;
  return has_usual_heads && !op.clip.present && op.T * (op.Hq + 2 * op.Hk) * op.D < INT32_MAX &&
         op.pages * op.B < INT32_MAX;
}

template <class T, int kWidth>
__global__ void prepare_heads_in_teams(const Preparation p, const Teams teams) {
  constexpr int kHalf = kWidth / 2, kLanes = kHalf / kChunk;
  const uint32_t team = (last_block_first() * kThreads + threadIdx.x) / kLanes,
                 first = threadIdx.x % kLanes * kChunk;
  // Lanes past the end still take part in the shuffles.
  const uint32_t number = team < teams.all_heads ? team : 0,
                 token = teams.by_heads.quotient(number);
  uint32_t head = teams.by_heads.remainder(number);
  const bool is_query = head < p.query_heads, is_value = head >= p.query_heads + teams.kv_heads;
  if (!is_query) head -= p.query_heads + (is_value ? teams.kv_heads : 0);
  T *in = p.query.row<T>(token, head) + first, *out = in;
  const T* weight = static_cast<const T*>(p.query_weight);
  int64_t page_stride = 0, token_stride = 0;
  if (!is_query) {
    const PagedHeads cache = is_value ? p.value_cache : p.key_cache;
    in = (is_value ? p.value.row<T>(token, head) : p.key.row<T>(token, head)) + first;
    out = cache.row<T>({0, 0}, head) + first;
    page_stride = cache.page_stride;
    token_stride = cache.token_stride;
    weight = is_value ? nullptr : static_cast<const T*>(p.key_weight);
  }
  const int64_t *my_position = p.rotary.positions + token, *my_slot = p.slot_mapping + token;
  const uint64_t table_rows = is_value ? 0 : p.rotary.table_rows;
  const uint64_t slots = p.key_cache.pages * p.key_cache.page_size;
  if (weight && token == 0) {
    for (int i = 0; i < 2; ++i) prefetch_line_to_l2(weight + i * kHalf + first);
  }
  compute_now(in, out, weight, page_stride, token_stride, my_position, my_slot, table_rows, slots);
  begin_short_kernel();

  // As unsigned numbers, negative ones are out of range too.
  const uint64_t position = *my_position, slot = is_query ? 0 : *my_slot;
  Loading<T> loaded[2], weights[2];
  for (int i = 0; i < 2; ++i) {
    loaded[i] = start_aligned_load(in + i * kHalf);
    if (weight) weights[i] = start_aligned_load(weight + i * kHalf + first);
  }
  Loading<float> turn[2];
  if (position < table_rows) {
    const float* row = p.rotary.table + position * kWidth + first;
    for (int i = 0; i < 2; ++i) turn[i] = start_aligned_load(row + i * kHalf);
  }

  Chunk x[] = {loaded[0].read(), loaded[1].read()};
  float squares[2] = {};
  for (int i = 0; i < 2 * kChunk; ++i) squares[i % 2] += x[i % 2][i / 2] * x[i % 2][i / 2];
  float total = squares[0] + squares[1];
  for (int distance = 1; distance < kLanes; distance *= 2) total += shuffle_xor(total, distance);
  if (weight) {
    const float scale = quick_rsqrt(total / kWidth + p.eps);
    for (int j = 0; j < 2; ++j) {
      Chunk factors = weights[j].read();
      for (int i = 0; i < kChunk; ++i) x[j][i] = x[j][i] * scale * factors[i];
    }
  }
  if (position < table_rows) {
    Chunk cosines = turn[0].read(), sines = turn[1].read();
    for (int i = 0; i < kChunk; ++i) {
      const float a = x[0][i], b = x[1][i];
      x[0][i] = a * cosines[i] - b * sines[i];
      x[1][i] = b * cosines[i] + a * sines[i];
    }
  }
  if (team >= teams.all_heads || (!is_query && slot >= slots)) return;
  out += teams.by_page_size.quotient(slot) * page_stride +
         teams.by_page_size.remainder(slot) * token_stride;
  for (int i = 0; i < 2; ++i) store_aligned(out + i * kHalf, x[i]);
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
    if constexpr (sizeof(T) == 2) {
      if (suits_teams(op)) {
        const int64_t heads = op.Hq + 2 * op.Hk, threads = op.T * heads * op.D / (2 * kChunk);
        const Teams teams{uint32_t(op.Hk), uint32_t(op.T * heads), Divisor(heads), Divisor(op.B)};
        const auto kernel =
            op.D == 64 ? prepare_heads_in_teams<T, 64> : prepare_heads_in_teams<T, 128>;
        return launch(kernel, ceil_div(threads, kThreads), kThreads, context, preparation, teams);
      }
    }
    const HeadGrid grid{op.T, op.Hq + op.Hk};
    launch(prepare_heads<T>, grid.blocks(), kThreads, context, preparation, grid);
  });
}

}  // namespace

const Kernel fused_qk_norm_rope_cache = kernel_of<FusedQkNormRopeCache, run>();

}  // namespace opyard::OPYARD_TARGET
