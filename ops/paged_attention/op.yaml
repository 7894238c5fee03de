summary: Attention over a paged KV cache, for prefill, decode and any mix of them.
meaning: |
  Sequence `s` owns the query rows from `cu_seqlens_q[s]` up to `cu_seqlens_q[s + 1]`, and has
  `seq_lens[s]` keys, those of its new tokens included: write the cache first. Its key `j` is at
  `key_cache[block_table[s, j // B], j % B]`. Query head `h` reads KV head `h // (Hq // Hk)`.

  The queries are the sequence's last tokens, which gives each a position `p`. With `causal` it sees
  the keys `j <= p`. A `window` other than 0 also hides the keys `j <= p - window`.

  A score is `scale * query @ key`, where `scale` defaults to `D ** -0.5`. A `softcap` other than 0
  turns it into `softcap * tanh(score / softcap)`. A head's entry in `sinks` is one more score, which
  has no value. `out` is the softmax of the scores times the values, and `lse` is the natural
  logarithm of that softmax's denominator. Sums are float32. A GPU may round the probabilities to
  the query's dtype.

  - A key is left out if it lies past the table, or if its page is out of range.
  - A query that sees no key gets 0, and an `lse` of its sink or -inf. A row that no sequence owns
    gets 0 and -inf.
  - What the cache holds outside the keys that a sequence's queries see has no effect. Among
    those keys, a value that is not finite may also spoil the sequence's queries that do not see it.
  - If `cu_seqlens_q` falls or leaves 0 to `T`, the result is unspecified, but stays in bounds.
  - A sink of -inf has no effect. One of NaN or +inf gives its head an unspecified result.
  - On the CPU a row's bits depend on neither the batch, the chunking, the page size nor the threads.

  With `batch_invariant`, a row's result has the same bits in any batch and at any place in it,
  given the same keys and values. The CPU and NVIDIA offer it.
batch: T
inputs:
  query:
    dtype: halves
    shape: T, Hq, D
    strided: true
    alignment: 16
    rules:
      - "D % 16 == 0 and 16 <= D <= 256": the head size must be a multiple of 16, up to 256
      - T * Hq < 2**31
  key_cache:
    dtype: query
    shape: pages, B, Hk, D
    strided: true
    alignment: 16
    rules:
      - "B >= 16 and B % 16 == 0": the page size must be a multiple of 16
      - "Hk >= 1 and Hq % Hk == 0": the query heads must be a multiple of the KV heads
  value_cache: {dtype: query, shape: "pages, B, Hk, D", strided: true, alignment: 16}
  block_table:
    dtype: int32
    shape: sequences, max_pages
    strided: true
    rules: [max_pages * B < 2**31]
  cu_seqlens_q: {dtype: int32, shape: sequences + 1}
  seq_lens: {dtype: int32, shape: sequences}
  sinks: {dtype: floats, shape: Hq, optional: true}
attributes:
  scale: {type: float, optional: true, rules: [scale is None or 0 < scale <= 1e38]}
  causal: {type: bool, default: true}
  window: {type: int, default: 0, rules: [window >= 0]}
  softcap: {type: float, default: 0.0, rules: [softcap == 0 or 1e-6 <= softcap <= 1e38]}
  batch_invariant: {type: bool, default: false, since: 2}
outputs:
  out: {dtype: query, shape: "T, Hq, D", strided: true, alignment: 16}
  lse: {dtype: float32, shape: "Hq, T", optional: true}
