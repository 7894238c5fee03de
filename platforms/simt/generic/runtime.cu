// The runtime of a platform whose API is CUDA's under another prefix.

#include "core/device_guard.h"
#include "vendor.h"

namespace opyard::OPYARD_TARGET {

extern const Kernel* const kernels[];

#ifdef OPYARD_MATRIX_INSTRUCTIONS
constexpr char kProducts[] = ", matrix instructions";
#else
constexpr char kProducts[] = "";
#endif

struct Runtime {
  static int count() { return ask(OPYARD_RUNTIME(GetDeviceCount)); }
  static int current() { return ask(OPYARD_RUNTIME(GetDevice)); }
  static void select(int device) { require(OPYARD_RUNTIME(SetDevice)(device)); }

  template <class Query>
  static int ask(Query query) {
    int answer = 0;
    require(query(&answer));
    return answer;
  }
};

}  // namespace opyard::OPYARD_TARGET

const opyard::Backend* opyard_open_platform() {
  using namespace opyard::OPYARD_TARGET;
  static const std::string variant = "warps of " + std::to_string(kWarpSize) + kProducts;
  return opyard::open_devices<Runtime>(variant.c_str(), kernels);
}
