summary: The logistic function.
meaning: |
  `out = 1 / (1 + exp(-input))`, computed in float32 and rounded once.
kernel_name: sigmoid_kernel
batch: rows
inputs:
  input: {dtype: floats, shape: "..., H", any_strides: true}
outputs:
  out: {dtype: input, shape: "..., H", any_strides: true, in_place_of: input}
