summary: Multiplies two tensors, element by element.
meaning: |
  `out = input * other`, computed in float32 and rounded once. To broadcast an input, give it the
  full shape and strides of 0, as `other.expand_as(input)` does.
batch: rows
inputs:
  input: {dtype: floats, shape: "..., H", any_strides: true}
  other: {dtype: input, shape: "..., H", any_strides: true}
outputs:
  out: {dtype: input, shape: "..., H", any_strides: true, in_place_of: [input, other]}
