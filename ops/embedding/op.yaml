summary: Looks up rows of a table.
meaning: |
  `out[t] = weight[ids[t]] * scale`, computed in float32 and rounded once. An id outside the table
  gives zeros. With hidden states as the table, it gathers the rows whose logits are wanted.
batch: T
inputs:
  ids: {dtype: indices, shape: T}
  weight: {dtype: floats, shape: "V, H", strided: true}
attributes:
  scale: {type: float, default: 1.0, rules: [0 <= scale <= 1e38]}
outputs:
  out: {dtype: weight, shape: "T, H", strided: true}
