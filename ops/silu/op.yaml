summary: The SiLU activation.
meaning: |
  `out = input * sigmoid(input)`, computed in float32 and rounded once. As in torch, `-inf` gives NaN.
batch: rows
inputs:
  input: {dtype: floats, shape: "..., H", any_strides: true}
outputs:
  out: {dtype: input, shape: "..., H", any_strides: true, in_place_of: input}
