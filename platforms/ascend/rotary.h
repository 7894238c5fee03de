// aclnn's own rotary operators take their table in the heads' dtype, and trust the positions.
#pragma once

#include "platforms/ascend/array.h"

namespace opyard::ascend {

// Rotates contiguous float32 heads [T, H, D] in place.
inline void rotate(const Array& heads, const Tensor& positions, const Tensor& cos_sin_cache,
                   bool is_neox) {
  if (cos_sin_cache.count() == 0) return;
  Launcher& launcher = *heads.launcher;
  const Launcher::Scope scope(launcher);
  const int64_t T = heads.shape[0], pairs = cos_sin_cache.shape[1] / 2;
  const Indices rows(Array(launcher, positions).view({T, 1}), cos_sin_cache.shape[0]);
  const Array is_outside = rows.is_outside.view({T, 1, 1});
  const Array table = Array(launcher, cos_sin_cache).select(0, rows.clamped);
  const Array cos = table.narrow(2, 0, pairs).to_float(), sin = table.narrow(2, pairs, pairs);
  cos.fill_where(is_outside, 1);

  Array x = heads.narrow(2, 0, pairs), y = heads.narrow(2, is_neox ? pairs : 1, pairs);
  if (!is_neox) x.strides[2] = y.strides[2] = 2;
  // These are masked after the product, since 0 times infinity is NaN.
  const Array x_sin = x * sin, y_sin = y * sin;
  x_sin.fill_where(is_outside, 0);
  y_sin.fill_where(is_outside, 0);
  x.assign(x * cos - y_sin);
  y.assign(y * cos + x_sin);
}

}  // namespace opyard::ascend
