library: mcoplib_C
operator: _C::rms_norm
dispatch_key: CUDA
arguments: {result: "view(out, rows, H)", input: "view(input, rows, H)", epsilon: eps}
requires:
  input: [rows * H < 2**31]
aligned: [input, weight, out]
tolerance: 2
schemas:
  # mcoplib of February 2026
  - schema: "_C::rms_norm(Tensor($0! -> ) result, Tensor input, Tensor weight, float epsilon) -> ()"
  # vLLM-metax of August 2026
  - schema: "_C::rms_norm(Tensor($0! -> ) result, Tensor input, Tensor? weight, float epsilon) -> ()"
