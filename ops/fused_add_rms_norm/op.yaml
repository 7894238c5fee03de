summary: Adds the residual, then applies `rms_norm`.
meaning: |
  `residual_out = input * residual_scale + residual`, and `out` is `rms_norm` of `residual_out` as
  it was rounded. For vLLM's in-place form, pass `input` as `out` and `residual` as `residual_out`.
all_positional: true
batch: rows
inputs:
  input: {dtype: floats, shape: "..., H", strided: true}
  residual: {dtype: input, shape: "..., H", strided: true}
  weight: {dtype: input, shape: H}
attributes:
  eps: {type: float, rules: [0 <= eps <= 1e38]}
  residual_scale: {type: float, default: 1.0, since: 2, rules: [0 <= residual_scale <= 1e38]}
outputs:
  out: {dtype: input, shape: "..., H", strided: true, in_place_of: input}
  residual_out: {dtype: input, shape: "..., H", strided: true, in_place_of: residual}
