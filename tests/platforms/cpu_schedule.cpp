// Prints how many tasks the CPU's schedule gives each kernel of one token's step, for 64 threads.

#include <cstdlib>
#include <iostream>

#include "platforms/cpu/schedule.h"

using namespace opyard;
using namespace opyard::cpu_schedule;

int main(int, char** arguments) {
  constexpr int kThreads = 64, kPanel = 64, kWidestTile = 6;
  const auto next = [&] { return atoll(*++arguments); };
  const int64_t hidden = next(), qkv = next(), kv_heads = next(), keys = next();
  const int64_t experts = next(), top_k = next(), inner = next();

  const auto linear = [](int64_t outputs) {
    return outputs / kPanel * tasks_in_a_panel(1, outputs / kPanel, true, kThreads);
  };
  std::cout << "qkv " << linear(qkv) << "\noutput " << linear(hidden);
  std::cout << "\nattention " << kv_heads * ceil_div(keys, kPieceKeys);
  std::cout << "\nrouter "
            << ceil_div(experts, dense_task_outputs(1, experts, kWidestTile, kThreads));
  std::cout << "\ngate_up " << top_k * 2 * inner / kPanel;
  std::cout << "\ndown " << (keeps_routes(top_k) ? top_k : 1) * hidden / kPanel << '\n';
}
