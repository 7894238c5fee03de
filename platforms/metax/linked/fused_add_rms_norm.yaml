library: mcoplib_C
operator: _C::fused_add_rms_norm
dispatch_key: CUDA
prefill: {out: input, residual_out: residual}
arguments: {input: "view(out, rows, H)", residual: "view(residual_out, rows, H)", epsilon: eps}
requires:
  input: [rows * H < 2**31]
aligned: [weight, out, residual_out]
tolerance: 2
schemas:
  # mcoplib of February 2026
  - schema: "_C::fused_add_rms_norm(Tensor($0! -> ) input, Tensor($1! -> ) residual, Tensor weight, float epsilon) -> ()"
  # vLLM-metax of August 2026
  - schema: "_C::fused_add_rms_norm(Tensor($0! -> ) input, Tensor($1! -> ) residual, Tensor? weight, float epsilon) -> ()"
