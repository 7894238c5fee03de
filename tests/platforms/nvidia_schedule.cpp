// Prints NVIDIA's choice for each problem on standard input.

#include <iostream>
#include <string>

#include "platforms/nvidia/gemm/schedule.h"

int main() {
  using namespace opyard::nvidia;
  std::string question;
  for (int64_t a, b, c, hopper; std::cin >> question >> a >> b >> c >> hopper;) {
    const Gpu gpu{132, bool(hopper), bool(hopper)};
    if (question == "experts") {
      const Schedule s = experts_schedule(a, a * b, c, true, gpu);
      std::cout << int(s.method) << ' ' << s.tile << ' ' << s.planned << '\n';
    } else if (question == "dense") {
      const DenseSchedule s = dense_schedule(a, b, c, kSlab, gpu);
      std::cout << int(s.method) << ' ' << s.tile << ' ' << s.block_rows << ' ' << s.parts << '\n';
    } else if (question == "parts") {
      std::cout << tiled_parts(a, b, c, gpu) << '\n';
    } else {
      const WarpSplit s = warp_split(a, b, gpu);
      std::cout << s.warps_per_panel << ' ' << s.panels_per_warp << ' ' << s.cluster_blocks << '\n';
    }
  }
}
