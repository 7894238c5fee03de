summary: The ReLU activation.
meaning: |
  `out = max(input, 0)`. A NaN stays a NaN.
batch: rows
inputs:
  input: {dtype: floats, shape: "..., H", any_strides: true}
outputs:
  out: {dtype: input, shape: "..., H", any_strides: true, in_place_of: input}
