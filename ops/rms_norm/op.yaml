summary: Scales each row to a root mean square of one, then by a weight.
meaning: |
  `out = input / sqrt(mean(input², last axis) + eps) * weight`, computed in float32 and rounded once.
all_positional: true
batch: rows
inputs:
  input: {dtype: floats, shape: "..., H", strided: true}
  weight: {dtype: input, shape: H}
attributes:
  eps: {type: float, rules: [0 <= eps <= 1e38]}
outputs:
  out: {dtype: input, shape: "..., H", strided: true, in_place_of: input}
