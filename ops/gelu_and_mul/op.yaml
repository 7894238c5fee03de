summary: The GeGLU activation.
meaning: |
  `out = gelu(input[..., :I]) * input[..., I:]`, computed in float32 and rounded once, where
  `gelu(x) = x / 2 * (1 + erf(x / sqrt(2)))`.
batch: rows
inputs:
  input:
    dtype: floats
    shape: "..., W"
    strided: true
    rules: [W % 2 == 0, I = W // 2]
outputs:
  out: {dtype: input, shape: "..., I", strided: true}
