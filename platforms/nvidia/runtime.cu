// Puts a kernel on its device, and turns CUDA's errors into ours.

#include <atomic>
#include <map>
#include <set>

#include "core/device_guard.h"
#include "platforms/nvidia/vendor.h"

namespace opyard::nvidia {

extern const Kernel* const kernels[];

namespace {

struct Runtime {
  static int current() {
    int device = 0;
    require(cudaGetDevice(&device));
    return device;
  }
  static void select(int device) { require(cudaSetDevice(device)); }
};

__global__ void probe() {}

std::atomic<bool> held_to_sm_80;

const Backend* open() {
  int devices = 0;
  require(cudaGetDeviceCount(&devices));
  const char* level = getenv("OPYARD_NVIDIA_LEVEL");
  const std::string wanted = level ? level : "";
  if (wanted != "" && wanted != "sm_80" && wanted != "sm_90") {
    fail(OPYARD_UNSUPPORTED_ERROR, "OPYARD_NVIDIA_LEVEL: '%s' is not one of sm_80, sm_90", level);
  }
  held_to_sm_80 = wanted == "sm_80";
  int major = 0;
  require(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, Runtime::current()));
  if (wanted == "sm_90" && major != 9) {
    fail(OPYARD_UNSUPPORTED_ERROR, "OPYARD_NVIDIA_LEVEL: this GPU is not sm_90");
  }
  static const Backend sm_80{"sm_80", kernels, launch_on_device<Runtime>};
  static const Backend sm_90{"sm_90", kernels, launch_on_device<Runtime>};
  return major == 9 && !held_to_sm_80 ? &sm_90 : &sm_80;
}

Gpu describe(int device) {
  const DeviceGuard<Runtime> guard(device);
  int multiprocessors = 0, major = 0;
  require(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device));
  require(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
  // A new GPU may be running code that was compiled for an old one.
  cudaFuncAttributes compiled;
  require(cudaFuncGetAttributes(&compiled, probe));
  return {multiprocessors, compiled.ptxVersion >= 90, major == 9 && compiled.ptxVersion >= 90};
}

}  // namespace

void allow_shared_memory(const void* kernel, int device) {
  thread_local std::set<std::pair<const void*, int>> allowed;
  if (allowed.count({kernel, device})) return;
  int most = 0;
  cudaFuncAttributes compiled;
  require(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
  require(cudaFuncGetAttributes(&compiled, kernel));
  require(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               most - compiled.sharedSizeBytes));
  allowed.emplace(kernel, device);
}

Gpu gpu_at(int device) {
  thread_local std::map<int, Gpu> known;
  auto found = known.find(device);
  if (found == known.end()) found = known.emplace(device, describe(device)).first;
  return held_to_sm_80 ? Gpu{found->second.multiprocessors, false, false} : found->second;
}

}  // namespace opyard::nvidia

const opyard::Backend* opyard_open_platform() { return opyard::nvidia::open(); }
