// Prints how the C++ API refuses what only a C or C++ caller can get wrong.
#include <cstdio>
#include <opyard/opyard.hpp>

int main() {
  int32_t ids = 0, sorted = 7, experts = 7, total = 7;
  int64_t shape[] = {1, 1};
  const auto ints = [&](int32_t& data, int rank) {
    return DLTensor{&data, {kDLCPU, 0}, rank, {kDLInt, 32, 1}, shape, nullptr, 0};
  };
  const auto attempt = [&](const opyard::Options& options) {
    try {
      opyard::moe_align_block_size(ints(ids, 2), nullptr, 1, 1, ints(sorted, 1), ints(experts, 1),
                                   ints(total, 1), options);
    } catch (const opyard::ArgumentError& error) {
      printf("argument: %s\n", error.what());
    } catch (const opyard::UnsupportedError& error) {
      printf("unsupported: %s\n", error.what());
    }
  };
  attempt({});
  attempt({nullptr, nullptr, 0, nullptr, true, 31});
  opyard_moe_align_block_size(nullptr, nullptr, 1, 1, nullptr, nullptr, nullptr, nullptr);
  printf("%s\n%d %d %d\n", opyard_last_error(), sorted, experts, total);
}
