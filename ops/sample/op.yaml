summary: Draws one token from each row of logits.
meaning: |
  A NaN logit counts as -inf. A row is greedy if its `temperature` is under 1e-5 or NaN, or if its
  largest logit is not finite. It then gets the first token that has the largest logit.

  In any other row a token's weight is `exp((logit - largest) / temperature)`, and three filters run in
  turn. Tokens with equal logits stay or go together, and those with the largest always stay.

  1. `min_p` keeps the tokens whose weight is at least `min_p`. 0 or less turns it off.
  2. `top_k` keeps the tokens that have fewer than `top_k` larger logits. 0 or less turns it off.
  3. `top_p` keeps a token if those with larger logits hold less than `top_p` of the weight that is
     left. 1 or more turns it off.

  A NaN also turns a filter off. The token with the largest `weight / noise` wins, where `noise` is
  exponentially distributed, so each wins in proportion to its weight. The noise is a hash of the
  row's seed, its position and the token (`ops/sample/noise.h`). So a draw depends on no other row,
  and is the same on every platform unless rounding decides it.
batch: T
inputs:
  logits: {dtype: floats, shape: "T, V", strided: true, rules: [1 <= V <= 2**24]}
  temperature: {dtype: float32, shape: T}
  seeds: {dtype: int64, shape: T}
  positions: {dtype: int64, shape: T}
  top_k: {dtype: int32, shape: T, optional: true}
  top_p: {dtype: float32, shape: T, optional: true}
  min_p: {dtype: float32, shape: T, optional: true}
outputs:
  out: {dtype: int64, shape: T}
