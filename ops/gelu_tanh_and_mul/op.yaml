summary: The GeGLU activation, with GELU's tanh approximation.
meaning: |
  As `gelu_and_mul`, with `gelu(x) = x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))`.
batch: rows
inputs:
  input:
    dtype: floats
    shape: "..., W"
    strided: true
    rules: [W % 2 == 0, I = W // 2]
outputs:
  out: {dtype: input, shape: "..., I", strided: true}
