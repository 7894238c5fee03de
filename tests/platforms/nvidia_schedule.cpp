// Answers questions about NVIDIA's GEMM schedules. Each line of standard input is a question, a GPU
// and three sizes, and each line of output is the answer as a JSON object.

#include <iostream>
#include <string>

#include "platforms/nvidia/gemm/schedule.h"

using namespace opyard::nvidia;

void print(const char* name, int64_t value) { std::cout << ", \"" << name << "\": " << value; }

void print(const Schedule& schedule) {
  const char* method = "tiled";
  if (schedule.method == Method::streamed) method = "streamed";
  if (schedule.method == Method::wgmma) method = "wgmma";
  std::cout << ", \"method\": \"" << method << '"';
  print("tile", schedule.tile);
  print("planned", schedule.planned);
  print("task_panels", schedule.task_panels);
}

void print(const DenseSchedule& schedule) {
  print(static_cast<const Schedule&>(schedule));
  print("block_rows", schedule.block_rows);
  print("parts", schedule.parts);
}

void answer(const std::string& question, const Gpu& gpu, int64_t a, int64_t b, int64_t c) {
  if (question == "experts" || question == "odd_experts") {
    const int64_t tokens = a, routes = a * b, experts = c;
    const Schedule schedule = experts_schedule(tokens, routes, experts, question == "experts", gpu);
    print(schedule);
    print("sums_routes", sums_routes(tokens, routes, kSlab, schedule));
  } else if (question == "dense") {
    print(dense_schedule(a, b, c, /*group_size=*/32, gpu));
  } else if (question == "fp8_experts" || question == "odd_fp8_experts") {
    print(fp8_experts_schedule(a, a * b, c, question == "fp8_experts", gpu));
  } else if (question == "fp8_dense" || question == "odd_fp8_dense") {
    print(fp8_dense_schedule(a, b, c, question == "fp8_dense", gpu));
  } else if (question == "tiled_parts") {
    print("parts", tiled_parts(a, b, c, gpu));
  } else if (question == "warp_split") {
    const WarpSplit split = warp_split(a, b, gpu);
    print("warps_per_panel", split.warps_per_panel);
    print("panels_per_warp", split.panels_per_warp);
    print("cluster_blocks", split.cluster_blocks);
  } else if (question == "limits") {
    print("slab", kSlab);
    print("streamed_tile", kStreamedTile);
    print("streamed_warps", kStreamedWarps);
    print("wgmma_tile", kWgmmaTile);
    print("fp8_wgmma_tile", kFp8WgmmaTile);
    print("wgmma_tile_step", kWgmmaTileStep);
  }
}

int main() {
  std::string question;
  int multiprocessors;
  bool is_hopper;
  int64_t a, b, c;
  while (std::cin >> question >> multiprocessors >> is_hopper >> a >> b >> c) {
    std::cout << "{\"question\": \"" << question << '"';
    answer(question, {multiprocessors, /*overlaps_launches=*/is_hopper, is_hopper}, a, b, c);
    std::cout << "}\n";
  }
}
