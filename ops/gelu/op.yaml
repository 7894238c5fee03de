summary: The GELU activation.
meaning: |
  `out = input / 2 * (1 + erf(input / sqrt(2)))`, computed in float32 and rounded once. With
  `approximate="tanh"`, `tanh(sqrt(2 / π) * (input + 0.044715 * input³))` takes the place of the
  `erf`. As in torch, `-inf` gives NaN.
kernel_name: gelu_kernel
batch: rows
inputs:
  input: {dtype: floats, shape: "..., H", any_strides: true}
attributes:
  approximate: {type: enum, choices: [none, tanh], default: none}
outputs:
  out: {dtype: input, shape: "..., H", any_strides: true, in_place_of: input}
