summary: The SwiGLU activation.
meaning: |
  `out = silu(input[..., :I]) * input[..., I:]`, computed in float32 and rounded once.
all_positional: true
batch: rows
inputs:
  input:
    dtype: floats
    shape: "..., W"
    strided: true
    rules: [W % 2 == 0, I = W // 2]
outputs:
  out: {dtype: input, shape: "..., I", strided: true}
