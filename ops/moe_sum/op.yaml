summary: Adds up each token's routes.
meaning: |
  `output[m] = sum(input[m, j] for j in range(top_k))`, in float32.

  With `topk_ids`, a route whose id is negative adds nothing, whatever its row holds. With
  `expert_map` as well, neither does one whose id lies past the map or maps to a negative number.
all_positional: true
batch: M
inputs:
  input: {dtype: floats, shape: "M, top_k, H", strided: true}
  topk_ids: {dtype: indices, shape: "M, top_k", optional: true}
  expert_map: {dtype: int32, shape: E, optional: true, rules: [topk_ids is not None]}
outputs:
  output: {dtype: input, shape: "M, H", strided: true}
