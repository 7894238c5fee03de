// Prints NVIDIA's schedule for each attention or dense GEMM on standard input, and then the room
// that its workspace has for partial results.

#include <iostream>
#include <string>

#include "platforms/nvidia/attention/schedule.h"
#include "platforms/nvidia/dense/schedule.h"

using namespace opyard;
using namespace opyard::nvidia;

int main() {
  const Gpu gpu{132, true, true};
  for (std::string question; std::cin >> question;) {
    if (question == "dense") {
      DenseSizes sizes;
      std::cin >> sizes.rows >> sizes.heads >> sizes.N >> sizes.K;
      const DenseGemmSchedule schedule = dense_gemm_schedule(sizes, gpu);
      std::cout << schedule.tile.rows << ' ' << schedule.parts << ' ' << schedule.part_channels
                << ' ' << most_partial_sums(sizes, gpu) << '\n';
    } else {
      AttentionSizes sizes;
      std::cin >> sizes.tokens >> sizes.sequences >> sizes.kv_heads >> sizes.group >>
          sizes.most_keys;
      const AttentionSchedule schedule = tensor_core_schedule(sizes, question == "mla", gpu);
      std::cout << schedule.tile_rows << ' ' << schedule.spare_rows << ' ' << schedule.splits << ' '
                << most_partial_rows(sizes, kTallTileRows, resident_attention_blocks(gpu)) << '\n';
    }
  }
}
