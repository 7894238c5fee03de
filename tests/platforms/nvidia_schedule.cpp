// Answers questions about NVIDIA's quantised GEMM schedules, in the form that questions.h gives.

#include "platforms/nvidia/gemm/schedule.h"
#include "tests/platforms/questions.h"

using namespace opyard::nvidia;

const char* name_of(Method method) {
  switch (method) {
    case Method::direct:
      return "direct";
    case Method::streamed:
      return "streamed";
    case Method::panel_wgmma:
      return "panel_wgmma";
    case Method::wgmma:
      return "wgmma";
    case Method::tiled:
      return "tiled";
  }
  return "unknown";
}

void print(const Schedule& schedule) {
  print_text("method", name_of(schedule.method));
  print("tile", schedule.tile);
  print("planned", schedule.planned);
  print("task_panels", schedule.task_panels);
  print("cluster_blocks", schedule.cluster_blocks);
}

void print(const DenseSchedule& schedule, int64_t rows) {
  print(schedule);
  print("block_rows", schedule.block_rows);
  print("parts", schedule.parts);
  print("blocks", schedule.blocks(rows));
}

void answer(const std::string& question, const Gpu& gpu) {
  if (question == "limits") {
    print("slab", kSlab);
    print("streamed_tile", kStreamedTile);
    print("streamed_warps", kStreamedWarps);
    print("wgmma_tile", kWgmmaTile);
    print("fp8_wgmma_tile", kFp8WgmmaTile);
    print("wgmma_tile_step", kWgmmaTileStep);
    print("task_panels", kMostTaskPanels);
    print("direct_slabs", kDirectSlabs);
    print("direct_warps", kMostDirectWarps);
    return;
  }
  const int64_t a = next_number(), b = next_number(), c = next_number();
  if (question == "experts" || question == "odd_experts") {
    const int64_t tokens = a, routes = a * b, experts = c;
    const Schedule schedule = experts_schedule(tokens, routes, experts, question == "experts", gpu);
    print(schedule);
    print("sums_routes", sums_routes(tokens, routes, kSlab, schedule));
  } else if (question == "invariant_experts") {
    const bool in_slabs = next_number(), has_panel_kernel = next_number();
    print(invariant_experts_schedule(a, a * b, c, in_slabs, has_panel_kernel, gpu));
  } else if (question == "dense" || question == "invariant_dense") {
    const bool has_direct_kernel = next_number(), has_panel_kernel = next_number();
    const DenseShape shape{b, c, /*group_size=*/32, has_direct_kernel, has_panel_kernel};
    print(dense_schedule(a, shape, question == "invariant_dense", gpu), a);
    print("first_rows", rows_of_first_call(a, shape, gpu));
  } else if (question == "fp8_experts" || question == "odd_fp8_experts") {
    print(fp8_experts_schedule(a, a * b, c, question == "fp8_experts", gpu));
  } else if (question == "fp8_dense") {
    const bool aligned_results = next_number(), batch_invariant = next_number();
    print(fp8_dense_schedule(a, b, c, aligned_results, batch_invariant, gpu), a);
  } else if (question == "tiled_parts") {
    print("parts", tiled_parts(a, b, c, gpu));
  } else if (question == "warp_split") {
    const WarpSplit split = warp_split(a, b, gpu);
    print("warps_per_panel", split.warps_per_panel);
    print("panels_per_warp", split.panels_per_warp);
    print("cluster_blocks", split.cluster_blocks);
  } else if (question == "direct_split") {
    const DirectSplit split = direct_split(b, c);
    print("parts", split.parts);
    print("warps", split.warps());
    print("suits", suits_direct_kernel(a, split, gpu));
  }
}

int main() { answer_questions(answer); }
