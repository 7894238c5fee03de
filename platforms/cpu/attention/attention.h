// paged_attention, varlen_attention and mla_decode as one problem, which one main loop solves.
//
// A row is one head of one query token. A tile is some rows of one sequence that share a KV head,
// so both of its products are small GEMMs. Keys are cut into pieces at fixed positions. Each piece
// gets a softmax of its own, and a row's pieces are merged in order. One thread may take all of a
// tile's pieces or many may share them, and the bits are the same.
#pragma once

#include <cmath>

#include "core/kernel.h"
#include "platforms/cpu/schedule.h"

namespace opyard::OPYARD_TARGET::attention {

using cpu_schedule::kPieceKeys;

// Keys or values, of 16 bits. Strides are in elements.
struct Cache {
  const void* data;
  int64_t page_stride, token_stride, head_stride;
};

struct Problem {
  // Each is [tokens, heads, width]. MLA's queries continue in `query_tail`.
  Tensor query, query_tail, out;
  Tensor lse, sinks;
  const int32_t* cu_seqlens_q;
  int64_t sequences;

  Cache keys, values;
  int64_t kv_heads, key_width;
  int64_t max_keys;  // that a sequence has room for
  // Keys are paged if there is a block table. If not, they lie in one page, at cu_seqlens_k.
  Tensor block_table;
  int64_t pages, page_size;
  const int32_t *seq_lens, *cu_seqlens_k;

  float scale, softcap;
  bool causal;
  int64_t window;

  int64_t tokens() const { return out.shape[0]; }
  int64_t heads() const { return out.shape[1]; }
  int64_t value_width() const { return out.shape[2]; }
  int64_t group_size() const { return heads() / kv_heads; }
};

// The parts of a problem that PagedAttention and VarlenAttention name alike.
template <class Op>
Problem problem_without_keys(const Op& op) {
  Problem problem{};
  problem.query = op.query;
  problem.out = op.out;
  problem.lse = op.lse;
  problem.sinks = op.sinks;
  problem.cu_seqlens_q = op.cu_seqlens_q.template as<int32_t>();
  problem.sequences = op.sequences;
  problem.kv_heads = op.Hk;
  problem.key_width = op.D;
  problem.scale = op.scale.present ? op.scale.value : 1 / std::sqrt(double(op.D));
  problem.softcap = op.softcap;
  problem.causal = op.causal;
  problem.window = op.window;
  return problem;
}

template <class Op>  // PagedAttention or MlaDecode
void set_pages(Problem& problem, const Op& op) {
  problem.block_table = op.block_table;
  problem.pages = op.pages;
  problem.page_size = op.B;
  problem.max_keys = op.max_pages * op.B;
  problem.seq_lens = op.seq_lens.template as<int32_t>();
}

// A problem and its workspace.
struct Plan {
  Plan(const Problem&, Workspace&);

  Problem problem;
  int64_t* first_token;  // of each sequence, and then the end of the last
  int64_t* first_tile;   // likewise, for one KV head
  int64_t piece_floats;
  float* pieces;  // the softmaxes of the pieces, when threads share a tile
};

void attend(const Plan&, const Context&);

// The kernel of an operator that `describe` turns into a problem.
template <class Op, Problem (*describe)(const Op&)>
struct KernelFor {
  struct Scratch {
    const Op& op;
    Workspace& workspace;
    Plan plan{describe(op), workspace};
  };

  static void run(const Op&, const Scratch& scratch, const Context& context) {
    attend(scratch.plan, context);
  }

  // Revision 2 adds `batch_invariant`, which the CPU always is.
  static constexpr Kernel kKernel = knows_revision(2, kernel_of<Op, Scratch, run>());
};

}  // namespace opyard::OPYARD_TARGET::attention
