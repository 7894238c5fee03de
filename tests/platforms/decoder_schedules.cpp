// Answers questions about NVIDIA's schedules for attention and for the unquantised GEMM, in the
// form that questions.h gives. `room` is what the workspace has for partial results.

#include "platforms/nvidia/attention/schedule.h"
#include "platforms/nvidia/dense/schedule.h"
#include "platforms/simt/divisor.h"
#include "tests/platforms/questions.h"

using namespace opyard;
using namespace opyard::nvidia;

const char* name_of(AttentionMethod method) {
  switch (method) {
    case AttentionMethod::tiled:
      return "tiled";
    case AttentionMethod::streamed:
      return "streamed";
    case AttentionMethod::wgmma:
      return "wgmma";
    case AttentionMethod::spans:
      return "spans";
    case AttentionMethod::latent:
      return "latent";
  }
  return "unknown";
}

bool next_flag() { return next_number() != 0; }

void answer_attention(const Gpu& gpu) {
  const AttentionSizes sizes{next_number(), next_number(), next_number(), next_number(),
                             next_number()};
  const AttentionShape shape{next_number(), next_number(), next_flag(), next_flag(),
                             next_flag(),   next_flag(),   next_flag()};
  const bool batch_invariant = next_flag();
  const TensorCoreSchedule schedule = tensor_core_schedule(sizes, shape, batch_invariant, gpu);
  print_text("method", name_of(schedule.method));
  print("tile_rows", schedule.tile_rows);
  print("spare_rows", schedule.spare_rows);
  print("splits", schedule.splits);
  print("split_keys", schedule.split_keys);
  print("cluster_blocks", schedule.cluster_blocks);
  print("room", partial_rows_room(sizes, batch_invariant && is_tuned_width(shape.key_width), gpu));
}

void answer_dense(const Gpu& gpu) {
  const DenseSizes sizes{next_number(), next_number(), next_number(), next_number()};
  const DenseGemmSchedule schedule =
      dense_gemm_schedule(sizes, /*batch_invariant=*/next_flag(), gpu);
  print_text("method", schedule.tile.rows == kStreamedDenseTile.rows ? "streamed" : "tiled");
  print("tile_rows", schedule.tile.rows);
  print("parts", schedule.parts);
  print("part_channels", schedule.part_channels);
  print("room", most_partial_sums(sizes, gpu));
}

void answer(const std::string& question, const Gpu& gpu) {
  if (question == "attention") {
    answer_attention(gpu);
  } else if (question == "dense") {
    answer_dense(gpu);
  } else if (question == "divide") {
    const int64_t number = next_number();
    const Divisor divisor(next_number());
    print("quotient", divisor.quotient(number));
    print("remainder", divisor.remainder(number));
  }
}

int main() { answer_questions(answer); }
