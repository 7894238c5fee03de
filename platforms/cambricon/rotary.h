// Rotates the head in tiles[0]. It overwrites tiles[1], and keeps the table's row in the others.
#pragma once

#include "platforms/cambricon/tile.h"

namespace opyard::cambricon {

// A head's rotated part has `run` first members of pairs and then their `run` second members, and
// that pattern repeats `runs` times:
//
//   NeoX style   x0 x1 x2 y0 y1 y2   run = 3, runs = 1
//   GPT-J style  x0 y0 x1 y1 x2 y2   run = 1, runs = 3
struct Rotation {
  Rotation(const Tensor& positions, const Tensor& cos_sin_cache, bool is_neox)
      : positions(positions.as<int64_t>()),
        table(cos_sin_cache.as<float>()),
        table_rows(cos_sin_cache.shape[0]),
        width(cos_sin_cache.shape[1]),
        run(is_neox ? width / 2 : 1),
        runs(is_neox ? 1 : width / 2) {}

  // Puts the token's cosines in tiles[2] and its sines in tiles[3], once for each member of a pair.
  // Returns false if there is nothing to rotate.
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
    // The unrotated rest of the head may lie in the padding, so it is saved and put back.
    const int rest = (size - width) * sizeof(float);
    if (rest > 0) __memcpy(staging, head + width, rest, NRAM2NRAM);
    __bang_mul(head, head, tiles[2], size);
    __bang_add(head, head, turned, size);
    if (rest > 0) __memcpy(head + width, staging, rest, NRAM2NRAM);
  }

  __mlu_device__ int bytes() const { return run * sizeof(float); }

  const int64_t* positions;
  float* table;
  int64_t table_rows;
  int width, run, runs;
};

}  // namespace opyard::cambricon
