summary: Scales rows, and adds others to them.
meaning: |
  `out = input * scale * sigmoid(gate) + addend`, computed in float32 and rounded once. A tensor that
  is not given drops out of the formula. `out` has the input's dtype, or float32.

  It adds a shared expert's result, gated or not, to that of the routed experts. It also scales
  logits and widens them to float32.
batch: rows
inputs:
  input: {dtype: floats, shape: "..., H", strided: true}
  gate: {dtype: floats, shape: "..., 1", strided: true, optional: true}
  addend: {dtype: input, shape: "..., H", strided: true, optional: true}
attributes:
  scale: {type: float, default: 1.0, rules: [0 <= scale <= 1e38]}
outputs:
  out: {dtype: [input, float32], shape: "..., H", strided: true, in_place_of: input}
