library: mcoplib_C
operator: _C::merge_attn_states
dispatch_key: CUDA
arguments: {output: out, output_lse: lse}
requires:
  prefix_output: [D >= 8 and D % 8 == 0, T * Hq * D < 2**31]
aligned: [prefix_output, suffix_output, out]
deviations:
  not_finite: A NaN in the output of a part that had no keys reaches the result.
schemas:
  # mcoplib of February 2026
  - schema: "_C::merge_attn_states(Tensor($0! -> ) output, Tensor($1! -> )? output_lse, Tensor prefix_output, Tensor prefix_lse, Tensor suffix_output, Tensor suffix_lse) -> ()"
  # vLLM-metax of August 2026
  - schema: "_C::merge_attn_states(Tensor($0! -> ) output, Tensor($1! -> )? output_lse, Tensor prefix_output, Tensor prefix_lse, Tensor suffix_output, Tensor suffix_lse, int($2! -> )? prefill_tokens_with_context, Tensor? output_scale=None) -> ()"
    arguments: {prefill_tokens_with_context: None, output_scale: None}
