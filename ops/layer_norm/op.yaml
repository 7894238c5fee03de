summary: Gives each row a mean of zero and a variance of one, then scales and shifts it.
meaning: |
  `out = (input - mean) / sqrt(mean((input - mean)²) + eps) * weight + bias` along the last axis,
  computed in float32 and rounded once. A tensor that is not given drops out of the formula.
batch: rows
inputs:
  input: {dtype: floats, shape: "..., H", strided: true}
  weight: {dtype: input, shape: H, optional: true}
  bias: {dtype: input, shape: H, optional: true}
attributes:
  eps: {type: float, default: 1.0e-5, rules: [0 <= eps <= 1e38]}
outputs:
  out: {dtype: input, shape: "..., H", strided: true, in_place_of: input}
