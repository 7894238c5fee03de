// The three attention operators as one problem.
#pragma once

#include "platforms/simt/attention/schedule.h"
#include "platforms/simt/divisor.h"
#include "platforms/simt/heads.h"

namespace opyard::OPYARD_TARGET {

// The widest keys and values, which are MLA's.
constexpr int kMostKeyWidth = 576, kMostValueWidth = 512;

struct Attention {
  AttentionSizes sizes;
  Divisor by_group, by_page_size;
  DType dtype;
  Heads query;
  Heads query_rope;  // the rotary part of MLA's queries; otherwise its width is 0
  PagedHeads keys, values;
  const int32_t* cu_seqlens_q;

  bool paged;
  const int32_t* seq_lens;
  const int32_t* block_table;
  int64_t block_table_stride;
  const int32_t* cu_seqlens_k;  // in place of those three, if it is not paged

  float scale, softcap;
  bool causal;
  int32_t window;
  const void* sinks;  // may be null
  DType sinks_dtype;

  Heads out;
  float* lse;  // may be null
  bool batch_invariant;

  template <class Op>
  static Attention of_paged(const Op& op) {
    Attention a = with_queries(op, op.query, op.Hk);
    a.keys = PagedHeads::of_cache(op.key_cache);
    a.values = PagedHeads::of_cache(op.value_cache);
    a.set_block_table(op);
    a.set_scoring(op);
    a.batch_invariant = op.batch_invariant;
    return a;
  }

  template <class Op>
  static Attention of_varlen(const Op& op) {
    Attention a = with_queries(op, op.query, op.Hk);
    a.keys = PagedHeads::of_unpaged(op.key);
    a.values = PagedHeads::of_unpaged(op.value);
    a.cu_seqlens_k = op.cu_seqlens_k.template as<int32_t>();
    a.sizes.most_keys = op.S;
    a.set_scoring(op);
    return a;
  }

  template <class Op>
  static Attention of_mla(const Op& op) {
    Attention a = with_queries(op, op.query_latent, 1);
    a.query_rope = Heads(op.query_rope);
    a.keys = PagedHeads::of_latents(op.kv_cache);
    a.values = a.keys;
    a.values.width = op.L;
    a.set_block_table(op);
    a.scale = op.scale;
    a.causal = true;
    a.batch_invariant = op.batch_invariant;
    return a;
  }

  bool is_mla() const { return query_rope.width > 0; }

  // The address of a query's `column`, which lies in `query` or, past its width, in `query_rope`.
  template <class T>
  __device__ const T* query_at(int64_t token, int64_t head, int column) const {
    if (column < query.width) return query.row<T>(token, head) + column;
    return query_rope.row<T>(token, head) + (column - query.width);
  }

  __device__ float capped(float score) const { return softcap * tanhf(score / softcap); }

 private:
  template <class Op>
  static Attention with_queries(const Op& op, const Tensor& query, int64_t kv_heads) {
    Attention a{};
    a.sizes = {op.T, op.sequences, kv_heads, op.Hq / kv_heads, 0};
    a.by_group = Divisor(a.sizes.group);
    a.dtype = query.dtype;
    a.query = Heads(query);
    a.cu_seqlens_q = op.cu_seqlens_q.template as<int32_t>();
    a.out = Heads(op.out);
    a.lse = op.lse.template as<float>();
    return a;
  }

  template <class Op>
  void set_block_table(const Op& op) {
    paged = true;
    by_page_size = Divisor(op.B);
    seq_lens = op.seq_lens.template as<int32_t>();
    block_table = op.block_table.template as<int32_t>();
    block_table_stride = op.block_table.strides[0];
    sizes.most_keys = op.max_pages * op.B;
  }

  template <class Op>
  void set_scoring(const Op& op) {
    scale = op.scale.present ? op.scale.value : 1 / std::sqrt(double(op.D));
    softcap = op.softcap;
    causal = op.causal;
    window = op.window;
    if (op.sinks.present) require_float_type(op.sinks.dtype);
    sinks = op.sinks.data;
    sinks_dtype = op.sinks.dtype;
  }
};

}  // namespace opyard::OPYARD_TARGET
