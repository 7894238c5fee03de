summary: The clamped SwiGLU of gpt-oss, whose gates and ups alternate.
meaning: |
  `out = gate * sigmoid(alpha * gate) * (up + 1)`, computed in float32 and rounded once. `gate` is
  the even columns, lowered to at most `limit`. `up` is the odd columns, clamped to `[-limit, limit]`.
batch: rows
inputs:
  input:
    dtype: floats
    shape: "..., W"
    strided: true
    rules: [W % 2 == 0, I = W // 2]
attributes:
  alpha: {type: float, default: 1.702, rules: [0 <= alpha <= 1e38]}
  limit: {type: float, default: 7.0, rules: [0 <= limit <= 1e38]}
outputs:
  out: {dtype: input, shape: "..., I", strided: true}
