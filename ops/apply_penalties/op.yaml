summary: Lowers the logits of tokens that a sequence already holds, in place.
meaning: |
  Row `t`'s sequence is the first `seq_lens[t]` entries of `token_ids[t]`. The first
  `prompt_lens[t]` of them are the prompt, and the rest were generated. Each distinct token's logit
  takes these steps in float32, and is rounded once. A penalty that is not given is left out.

  1. A positive logit is divided by `repetition_penalty`, and any other is multiplied by it.
  2. `frequency_penalty` is subtracted once for each time that the token was generated.
  3. `presence_penalty` is subtracted if it was generated at all.

  An id outside the vocabulary is skipped, and a length is clamped to the table.
batch: T
inputs:
  token_ids: {dtype: indices, shape: "T, max_length"}
  prompt_lens: {dtype: int32, shape: T}
  seq_lens: {dtype: int32, shape: T}
  repetition_penalty: {dtype: float32, shape: T, optional: true}
  frequency_penalty: {dtype: float32, shape: T, optional: true}
  presence_penalty: {dtype: float32, shape: T, optional: true}
updates:
  logits: {dtype: floats, shape: "T, V", strided: true}
