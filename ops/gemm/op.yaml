summary: A batch of matrix products.
meaning: |
  `out = alpha * a @ b + beta * c`, summed in float32 and rounded once. `c` is not read if it is absent
  or `beta` is 0. Strides do the rest of what BLAS has flags for: they transpose a matrix, share one
  among the batch, or make `c` a bias.

  It takes every layout, and so is tuned for none. It uses no tensor cores. For a model's weights,
  `linear` and `batched_linear` are faster.
batch: M
inputs:
  a: {dtype: floats, shape: "..., M, K", any_strides: true}
  b: {dtype: a, shape: "..., K, N", any_strides: true}
  c: {dtype: [a, float32], shape: "..., M, N", any_strides: true, optional: true}
attributes:
  alpha: {type: float, default: 1.0, rules: [-1e38 <= alpha <= 1e38]}
  beta: {type: float, default: 1.0, rules: [-1e38 <= beta <= 1e38]}
outputs:
  out: {dtype: [a, float32], shape: "..., M, N", strided: true, in_place_of: c}
