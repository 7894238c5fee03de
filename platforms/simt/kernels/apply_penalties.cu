#include "generated/ops/apply_penalties.h"

#include "platforms/simt/device.h"

namespace opyard::OPYARD_TARGET {
namespace {

// A row has one for each token of the vocabulary, and only those of its sequence are ever touched.
struct Tally {
  uint32_t owner;  // one of the token's places in the sequence, whose thread applies the penalties
  uint32_t generated;
};

struct Scratch {
  const ApplyPenalties& op;
  Workspace& workspace;
  Tally* tallies = workspace.take<Tally>(op.T * op.V);
};

class Sequence {
 public:
  __device__ Sequence(const ApplyPenalties& op, int64_t row)
      : length(clamped(op.seq_lens.as<int32_t>()[row], 0, op.max_length)),
        prompt_length(clamped(op.prompt_lens.as<int32_t>()[row], 0, length)),
        op_(op),
        row_(row) {}

  // -1 if there is no such place, or if its id is outside the vocabulary.
  __device__ int64_t token_at(int64_t place) const {
    if (place >= length) return -1;
    const int64_t id = op_.token_ids.index(row_ * op_.max_length + place);
    return id >= 0 && id < op_.V ? id : -1;
  }

  // Calls `visit(place, token)` for this thread's places.
  template <class Visit>
  __device__ void for_my_tokens(Visit visit) const {
    for (int64_t place = threadIdx.x; place < length; place += kThreads) {
      if (const int64_t token = token_at(place); token >= 0) visit(place, token);
    }
  }

  const int64_t length, prompt_length;

 private:
  const ApplyPenalties& op_;
  const int64_t row_;
};

// There are no atomics. At each step, the first thread that has a token counts for all that have
// it.
__device__ void count_generated(const Sequence& sequence, Tally* tallies) {
  __shared__ int64_t tokens[kThreads];
  for (int64_t first = sequence.prompt_length; first < sequence.length; first += kThreads) {
    const int64_t mine = sequence.token_at(first + threadIdx.x);
    tokens[threadIdx.x] = mine;
    __syncthreads();
    int earlier = 0, alike = 0;
    for (int other = 0; mine >= 0 && other < kThreads; ++other) {
      if (tokens[other] != mine) continue;
      ++alike;
      if (other < int(threadIdx.x)) ++earlier;
    }
    if (mine >= 0 && earlier == 0) tallies[mine].generated += alike;
    __syncthreads();
  }
}

__device__ float penalized(const ApplyPenalties& op, int64_t row, float logit, uint32_t generated) {
  if (op.repetition_penalty.present) {
    const float penalty = op.repetition_penalty.as<float>()[row];
    logit = logit > 0 ? logit / penalty : logit * penalty;
  }
  if (generated == 0) return logit;
  if (op.frequency_penalty.present) logit -= op.frequency_penalty.as<float>()[row] * generated;
  if (op.presence_penalty.present) logit -= op.presence_penalty.as<float>()[row];
  return logit;
}

template <class T>
__global__ void penalize_rows(const ApplyPenalties op, Tally* all_tallies) {
  begin_kernel();
  for (int64_t row = blockIdx.x; row < op.T; row += gridDim.x) {
    const Sequence sequence(op, row);
    Tally* tallies = all_tallies + row * op.V;
    // Whichever of a token's places writes last is its owner. The result is the same for any.
    sequence.for_my_tokens(
        [&](int64_t place, int64_t token) { tallies[token] = {uint32_t(place), 0}; });
    __syncthreads();
    if (op.frequency_penalty.present || op.presence_penalty.present) {
      count_generated(sequence, tallies);
    }
    T* logits = op.logits.row<T>(row);
    sequence.for_my_tokens([&](int64_t place, int64_t token) {
      const Tally tally = tallies[token];
      if (tally.owner != place) return;
      logits[token] = from_float<T>(penalized(op, row, to_float(logits[token]), tally.generated));
    });
  }
}

void run(const ApplyPenalties& op, const Scratch& scratch, const Context& context) {
  require_index_type(op.token_ids.dtype);
  with_float_type(op.logits.dtype, [&](auto type) {
    launch(penalize_rows<decltype(type)>, blocks_for(op.T), kThreads, context, op, scratch.tallies);
  });
}

}  // namespace

const Kernel apply_penalties = kernel_of<ApplyPenalties, Scratch, run>();

}  // namespace opyard::OPYARD_TARGET
