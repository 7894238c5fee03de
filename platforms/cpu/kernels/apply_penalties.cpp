#include "generated/ops/apply_penalties.h"

#include "platforms/cpu/parallel.h"
#include "platforms/cpu/simd.h"

namespace opyard::OPYARD_TARGET {
namespace {

constexpr int64_t kMaxTasks = 16;  // each takes a table as large as the vocabulary

struct Scratch {
  const ApplyPenalties& op;
  Workspace& workspace;
  int64_t tasks = lesser(op.T, kMaxTasks);
  int32_t* counts = workspace.take<int32_t>(tasks * op.V);
};

float penalized(const ApplyPenalties& op, int64_t row, float logit, int32_t times_generated) {
  if (op.repetition_penalty.present) {
    const float penalty = op.repetition_penalty.as<float>()[row];
    logit = logit > 0 ? logit / penalty : logit * penalty;
  }
  if (times_generated == 0) return logit;
  if (op.frequency_penalty.present) {
    logit -= op.frequency_penalty.as<float>()[row] * times_generated;
  }
  if (op.presence_penalty.present) logit -= op.presence_penalty.as<float>()[row];
  return logit;
}

// It touches only the sequence's own entries of `counts`, so its time follows the length.
template <class T>
void penalize_row(const ApplyPenalties& op, int64_t row, int32_t* counts) {
  constexpr int32_t kDone = -1;
  const int64_t length = lesser(op.seq_lens.as<int32_t>()[row], op.max_length);
  const auto for_tokens_from = [&](int64_t first, auto visit) {
    for (int64_t at = first < 0 ? 0 : first; at < length; ++at) {
      const int64_t id = op.token_ids.index(row * op.max_length + at);
      if (0 <= id && id < op.V) visit(id);
    }
  };
  T* logits = op.logits.row<T>(row);
  for_tokens_from(0, [&](int64_t id) { counts[id] = 0; });
  for_tokens_from(op.prompt_lens.as<int32_t>()[row], [&](int64_t id) { ++counts[id]; });
  for_tokens_from(0, [&](int64_t id) {
    if (counts[id] == kDone) return;
    store(logits + id, splat(penalized(op, row, to_float(logits[id]), counts[id])), 1);
    counts[id] = kDone;
  });
}

void run(const ApplyPenalties& op, const Scratch& scratch, const Context& context) {
  require_index_type(op.token_ids.dtype);
  with_float_type(op.logits.dtype, [&](auto type) {
    parallel_for(threads_for(context, 8 * op.token_ids.count()), scratch.tasks, [&](int64_t task) {
      for (int64_t row = task; row < op.T; row += scratch.tasks) {
        penalize_row<decltype(type)>(op, row, scratch.counts + task * op.V);
      }
    });
  });
}

}  // namespace

const Kernel apply_penalties = kernel_of<ApplyPenalties, Scratch, run>();

}  // namespace opyard::OPYARD_TARGET
