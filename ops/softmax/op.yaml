summary: Turns each row into probabilities.
meaning: |
  `out = exp(input - max(input)) / sum(exp(input - max(input)))` along the last axis, computed in
  float32 and rounded once. `-inf` gives 0, so it serves as a mask. As in torch, a row becomes NaN if
  it holds a NaN or `inf`, or nothing but `-inf`.
batch: rows
inputs:
  input: {dtype: floats, shape: "..., H", strided: true}
outputs:
  out: {dtype: input, shape: "..., H", strided: true, in_place_of: input}
