#include "generated/ops/paged_attention.h"

#include <aclnnop/aclnn_amax.h>
#include <aclnnop/aclnn_cumsum.h>
#include <aclnnop/aclnn_exp.h>
#include <aclnnop/aclnn_log.h>
#include <aclnnop/aclnn_maximum.h>
#include <aclnnop/aclnn_tanh.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "platforms/ascend/cache.h"

namespace opyard::ascend {
namespace {

// aclnn's own attention takes the lengths from the host, so using it would mean synchronising. Here
// each sequence's queries are cut into tiles. A tile is scored against all the keys that its row of
// the block table can name, under a mask. So the time follows the table's width, not the lengths.
constexpr int64_t kMostTileRows = 128;
constexpr int64_t kMostFloats = 1 << 26;  // in the scores and keys of the tiles that run together

// All are int64 or bool, with a first axis of tiles. A tile has Q rows.
struct Tiles {
  Array sequences;   // [tiles]
  Array lengths;     // [tiles, 1]
  Array rows;        // [tiles, Q], of the query
  Array positions;   // [tiles, Q]
  Array is_padding;  // [tiles, Q]: the row lies past its sequence's last

  Tiles part(int64_t first, int64_t count) const {
    const auto of = [&](const Array& all) { return all.narrow(0, first, count); };
    return {of(sequences), of(lengths), of(rows), of(positions), of(is_padding)};
  }
};

Tiles cut_into_tiles(const PagedAttention& op, Launcher& launcher, int64_t Q) {
  const int64_t S = op.sequences, most_tiles = (op.T + S * (Q - 1)) / Q;
  const Array offsets = Array(launcher, op.cu_seqlens_q).to(DType::int64).clamp(0, op.T);
  const Array starts = offsets.narrow(0, 0, S), ends = offsets.narrow(0, 1, S);
  const Array counts = ((ends - starts).clamp(0, op.T) + (Q - 1)).floor_divide(Q);
  const Array tile_ends = scratch(launcher, DType::int64, {S});
  launcher.call(OPYARD_ACLNN(Cumsum), counts, /*dim=*/0, ACL_INT64, tile_ends);

  // Tiles that no sequence needs go to the last, where all their rows are padding.
  const Array tiles = arange(launcher, most_tiles).view({most_tiles, 1});
  const Array owners = (tiles + 1 > tile_ends).sum(1, DType::int64).clamp(0, S - 1);
  const Array first_rows = (tiles - (tile_ends - counts).select(0, owners)) * Q;
  const Array rows = starts.select(0, owners) + first_rows + arange(launcher, Q);
  const Array lengths = Array(launcher, op.seq_lens).to(DType::int64).select(0, owners);
  const Array from_end = rows - ends.select(0, owners);
  return {owners.view({most_tiles}), lengths, rows, lengths + from_end, from_end > -1};
}

struct Keys {
  Array slots;      // [tiles, L]
  Array is_hidden;  // [tiles, Q, L]
};

Keys find_keys(const PagedAttention& op, Launcher& launcher, const Tiles& tiles) {
  const int64_t count = tiles.rows.shape[0], Q = tiles.rows.shape[1], L = op.max_pages * op.B;
  const Array table = Array(launcher, op.block_table).select(0, tiles.sequences);
  const Indices pages(table.view({count, op.max_pages, 1}), op.pages);
  const Array slots = (pages.clamped * op.B + arange(launcher, op.B)).view({count, L});

  const Array keys = arange(launcher, L);
  const Array is_past = keys.view({op.max_pages, op.B}) + 1 > tiles.lengths.view({count, 1, 1});
  const Array is_absent = (pages.is_outside | is_past).view({count, 1, L});
  const Array positions = tiles.positions.view({count, Q, 1});
  Array is_hidden = is_absent | tiles.is_padding.view({count, Q, 1});
  if (op.causal) is_hidden = is_hidden | (keys > positions);
  if (op.window > 0) is_hidden = is_hidden | (positions - (op.window - 1) > keys);
  return {slots, is_hidden};
}

// Heads [tiles, count, Hk, width] as float32 matrices [tiles * Hk, count * width / D, D].
Array by_kv_head(const PagedAttention& op, const Array& heads) {
  const int64_t matrices = heads.shape[0] * op.Hk;
  const Array wide = heads.permute({0, 2, 1, 3}).to_float();
  return wide.view({matrices, wide.count() / matrices / op.D, op.D});
}

// The masked scores, as [tiles, Hk, Q, query heads of a KV head, L].
Array score(const PagedAttention& op, Launcher& launcher, const Tiles& tiles, const Keys& keys) {
  const int64_t count = tiles.rows.shape[0], Q = tiles.rows.shape[1], L = keys.slots.shape[1];
  const int64_t group = op.Hq / op.Hk;
  const Array queries = Array(launcher, op.query).select(0, tiles.rows.clamp(0, op.T - 1));
  const Array left = by_kv_head(op, queries.view({count, Q, op.Hk, group * op.D}));
  const Array right = by_kv_head(op, read_slots(Array(launcher, op.key_cache), keys.slots));
  const Array scores = matmul(left, right.transpose()).view({count, op.Hk, Q, group, L});
  scores *= op.scale.present ? op.scale.value : 1 / std::sqrt(op.D);
  if (op.softcap > 0) {
    scores /= op.softcap;
    launcher.call(OPYARD_ACLNN(Tanh), scores, scores);
    scores *= op.softcap;
  }
  scores.fill_where(keys.is_hidden.view({count, 1, Q, 1, L}), -INFINITY);
  return scores;
}

// The values that the tiles see. Any other may be NaN, which a weight of 0 would not hide.
Array visible_values(const PagedAttention& op, Launcher& launcher, const Keys& keys) {
  const int64_t count = keys.slots.shape[0], Q = keys.is_hidden.shape[1], L = keys.slots.shape[1];
  const Array values = read_slots(Array(launcher, op.value_cache), keys.slots);
  values.fill_where((keys.is_hidden.sum(1, DType::float32) > Q - 1).view({count, L, 1, 1}), 0);
  return by_kv_head(op, values);
}

// `out` and `lse` have a row for each query, and one more that takes the padding rows.
void attend(const PagedAttention& op, const Tiles& tiles, const Array& out, const Array& lse) {
  Launcher& launcher = *out.launcher;
  const int64_t count = tiles.rows.shape[0], Q = tiles.rows.shape[1], group = op.Hq / op.Hk;
  const Keys keys = find_keys(op, launcher, tiles);
  const Array scores = score(op, launcher, tiles, keys);

  const Array sinks = full(launcher, DType::float32, {op.Hk, 1, group, 1}, -INFINITY);
  if (op.sinks.present) sinks.view({op.Hq}).assign(op.sinks);
  Array peaks = scratch(launcher, DType::float32, {count, op.Hk, Q, group, 1});
  launcher.call(OPYARD_ACLNN(Amax), scores, launcher.integers({4}), /*keepDim=*/true, peaks);
  launcher.call(OPYARD_ACLNN(Maximum), peaks, sinks, peaks);
  peaks = peaks.clamp(-FLT_MAX, INFINITY);  // or a row that sees nothing would be NaN
  scores -= peaks;
  launcher.call(OPYARD_ACLNN(Exp), scores, scores);
  const Array totals = scores.sum(4, DType::float32) + (sinks - peaks).map(OPYARD_ACLNN(Exp));

  const Array weights = scores.view({count * op.Hk, Q * group, keys.slots.shape[1]});
  const Array sums = matmul(weights, visible_values(op, launcher, keys));
  const Array results = sums.view({count, op.Hk, Q, group, op.D});
  results /= totals.clamp(1, INFINITY);  // only a total of 0 is below 1

  const Array rows = tiles.rows.to(DType::int64).view({count * Q});
  rows.fill_where(tiles.is_padding.view({count * Q}), op.T);
  const auto put = [&](const Array& to, const Array& by_head) {
    const Array by_row = by_head.permute({0, 2, 1, 3, 4}).to(to.dtype);
    to.put_rows(rows, by_row.view({count * Q, to.shape[1]}));
  };
  put(out, results);
  if (op.lse.present) put(lse, totals.map(OPYARD_ACLNN(Log)) + peaks);
}

void steps(const PagedAttention& op, Launcher& launcher) {
  if (op.out.count() == 0) return;
  const Array out = zeros(launcher, op.out.dtype, {op.T + 1, op.Hq * op.D});
  const Array lse = full(launcher, DType::float32, {op.T + 1, op.Hq}, -INFINITY);
  if (op.sequences > 0) {
    // With as many rows as a sequence has on average, at most half of the tiles' rows are padding.
    const int64_t L = op.max_pages * op.B, rows_that_fit = greater(1, kMostFloats / (op.Hq * L));
    const int64_t Q = std::min({ceil_div(op.T, op.sequences), kMostTileRows, rows_that_fit});
    const Tiles tiles = cut_into_tiles(op, launcher, Q);
    const int64_t count = tiles.rows.shape[0], floats = L * (op.Hq * Q + 2 * op.Hk * op.D);
    const int64_t together = greater(1, kMostFloats / floats);
    for (int64_t first = 0; first < count; first += together) {
      const Launcher::Scope scope(launcher);
      attend(op, tiles.part(first, lesser(together, count - first)), out, lse);
    }
  }
  Array(launcher, op.out).assign(out.view({op.T, op.Hq, op.D}));
  if (op.lse.present) Array(launcher, op.lse).assign(lse.view({op.T, op.Hq}).transpose());
}

}  // namespace

const Kernel paged_attention = kernel_of_steps<PagedAttention, steps>();

}  // namespace opyard::ascend
