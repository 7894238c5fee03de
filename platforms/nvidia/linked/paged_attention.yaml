library: vllm_fa3
operator: _vllm_fa3_C::fwd
dispatch_key: CUDA
arguments:
  q: query
  q_v: None
  k: key_cache
  v: value_cache
  page_table: block_table
  cu_seqlens_k: None
  seqused_k: seq_lens
  max_seqlen_q: T
  max_seqlen_k: max_pages * B
  softmax_scale: D ** -0.5 if scale is None else scale
  is_causal: causal
  window_size_left: window - 1
  window_size_right: -1
  s_aux: sinks
  # We use none of these.
  k_new: None
  v_new: None
  cu_seqlens_k_new: None
  seqused_q: None
  kv_batch_idx: None
  leftpad_k: None
  rotary_cos: None
  rotary_sin: None
  seqlens_rotary: None
  is_rotary_interleaved: false
  q_descale: None
  k_descale: None
  v_descale: None
  cp_world_size: 1
  cp_rank: 0
  cp_tot_seqused_k: None
  # It chooses its own schedule.
  scheduler_metadata: None
  num_splits: 0
  pack_gqa: None
  sm_margin: 0
returns: [same_as: out, copy_to: lse]
requires:
  block_table: [sequences >= 1, max_pages >= 1]
  key_cache: [pages >= 1]
  sinks: [sinks is None or (sinks.dtype == bfloat16 and query.dtype == bfloat16 and Hq <= 64)]
strided: [query, key_cache, value_cache, block_table, out]
deviations:
  trusts_indices: It does not check pages, lengths or offsets, so a bad one reads out of bounds.
  leaves_unowned_rows: It does not write the rows that no sequence owns.
  reads_page_tails: With pages of 64 or more, a NaN or infinity in a page's unused slots may reach the result.
schemas:
  # vLLM 0.20.2 and 0.35.0
  - schema: "_vllm_fa3_C::fwd(Tensor($0! -> ) q, Tensor k, Tensor v, Tensor? k_new, Tensor? v_new, Tensor? q_v, Tensor($1! -> )? out, Tensor? cu_seqlens_q, Tensor? cu_seqlens_k, Tensor? cu_seqlens_k_new, Tensor? seqused_q, Tensor? seqused_k, int? max_seqlen_q, int? max_seqlen_k, Tensor? page_table, Tensor? kv_batch_idx, Tensor? leftpad_k, Tensor? rotary_cos, Tensor? rotary_sin, Tensor? seqlens_rotary, Tensor? q_descale, Tensor? k_descale, Tensor? v_descale, float softmax_scale, bool is_causal, int window_size_left, int window_size_right, float softcap, bool is_rotary_interleaved, Tensor? scheduler_metadata, int num_splits, bool? pack_gqa, int sm_margin, Tensor? s_aux, int cp_world_size, int cp_rank, Tensor? cp_tot_seqused_k) -> Tensor[]"
