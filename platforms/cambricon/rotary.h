// Rotates the head in tiles[0]. It overwrites tiles[1], and keeps the table's row in the others.
#pragma once

#include "platforms/cambricon/tile.h"

namespace opyard::cambricon {

// A head's rotated part is `runs` times: a run of the pairs' first numbers, and a run of their
// second ones.
struct Rotation {
  Rotation(const Tensor& positions, const Tensor& cos_sin_cache, bool is_neox)
      : positions(positions.as<int64_t>()),
        table(cos_sin_cache.as<float>()),
        table_rows(cos_sin_cache.shape[0]),
        width(cos_sin_cache.shape[1]),
        run(is_neox ? width / 2 : 1),
        runs(is_neox ? 1 : width / 2) {}

  // Spreads the token's cosines and sines over both numbers of each pair. False if it has none.
  __mlu_device__ bool prepare(int64_t token) const {
    const int64_t position = positions[token];
    if (width == 0 || position < 0 || position >= table_rows) return false;
    float* cosines = table + position * width;
    for (int at = 0; at <= run; at += run) {
      copy_runs(tiles[2] + at, 2 * bytes(), cosines, bytes(), bytes(), runs, GDRAM2NRAM);
      copy_runs(tiles[3] + at, 2 * bytes(), cosines + width / 2, bytes(), bytes(), runs,
                GDRAM2NRAM);
    }
    return true;
  }

  // A pair (x, y) becomes (x, y) * cos + (-y, x) * sin.
  __mlu_device__ void apply() const {
    const int size = padded(width);
    float *head = tiles[0], *turned = tiles[1];
    copy_runs(turned, 2 * bytes(), head + run, 2 * bytes(), bytes(), runs, NRAM2NRAM);
    __bang_mul_scalar(turned, turned, -1.f, size);
    copy_runs(turned + run, 2 * bytes(), head, 2 * bytes(), bytes(), runs, NRAM2NRAM);
    __bang_mul(turned, turned, tiles[3], size);
    // The rest of the head may lie in the padding, so `narrow` keeps it.
    const int rest = (size - width) * sizeof(float);
    if (rest > 0) __memcpy(narrow, head + width, rest, NRAM2NRAM);
    __bang_mul(head, head, tiles[2], size);
    __bang_add(head, head, turned, size);
    if (rest > 0) __memcpy(head + width, narrow, rest, NRAM2NRAM);
  }

  __mlu_device__ int bytes() const { return run * sizeof(float); }

  const int64_t* positions;
  float* table;
  int64_t table_rows;
  int width, run, runs;
};

}  // namespace opyard::cambricon
