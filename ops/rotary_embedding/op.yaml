summary: Rotates queries and keys by their positions, in place.
meaning: |
  Row `p` of `cos_sin_cache` holds position `p`'s `R // 2` cosines, and then its sines. The first
  `R` numbers of each head form pairs: `(i, i + R // 2)` with `is_neox`, and otherwise
  `(2 * i, 2 * i + 1)`. Pair `(x, y)` becomes `(x * cos - y * sin, y * cos + x * sin)`, computed in
  float32 and rounded once. To rotate another part of a head, pass a slice.

  A token whose position is outside the table stays as it is. `key` may be None.
batch: T
inputs:
  positions: {dtype: int64, shape: T}
  cos_sin_cache: {dtype: float32, shape: "P, R", rules: [R % 2 == 0]}
updates:
  query:
    dtype: floats
    shape: T, Hq, D
    strided: true
    rules:
      - "R <= D": a head must be at least as wide as the rows of cos_sin_cache
  key: {dtype: query, shape: "T, Hk, D", strided: true, optional: true, positional: true}
attributes:
  is_neox: {type: bool, default: true}
