library: mcoplib_moe_C
operator: _moe_C::topk_softmax
dispatch_key: CUDA
requires:
  gating_output: [M * E < 2**31]
  is_padding: [is_padding is None]
aligned: [gating_output]
deviations:
  ranks_probabilities: It ranks probabilities, so experts whose probabilities round alike tie.
  not_finite: A row whose softmax is not finite gets any experts and weights.
schemas:
  # mcoplib of February 2026
  - schema: "_moe_C::topk_softmax(Tensor($0! -> ) topk_weights, Tensor($1! -> ) topk_indices, Tensor($2! -> ) token_expert_indices, Tensor gating_output, bool renormalize) -> ()"
    requires:
      bias: [bias is None]
  # vLLM-metax of August 2026
  - schema: "_moe_C::topk_softmax(Tensor($0! -> ) topk_weights, Tensor($1! -> ) topk_indices, Tensor($2! -> ) token_expert_indices, Tensor gating_output, bool renormalize, Tensor? bias) -> ()"
    deviations:
      extreme_bias: A bias that is NaN or below -1 can give repeated or wrong experts.
