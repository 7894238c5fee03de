// Runs a launch's tasks one after another, each on NRAM that is full of NaNs.

#include "bang.h"

#include <mutex>

#include "bang_intrinsics.h"
#include "devices.h"

int taskId, taskDim;

namespace stand_in {
inline namespace bang {
namespace {

const Launch* running;

}  // namespace

bool require(bool holds, const char* limit) {
  if (!holds && !fault) fault = limit;
  return holds;
}

bool in_nram(const void* start, size_t bytes) {
  return start >= running->nram && static_cast<const char*>(start) + bytes <= running->nram_end;
}

void Launch::run(Body body) const {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  running = this, taskDim = tasks.x * tasks.y * tasks.z;
  if (!is_usable(queue) || !require(taskDim > 0 && tasks.x < 65536, "invalid task count")) return;
  for (taskId = 0; taskId < taskDim && !fault; ++taskId) {
    memset(nram, 0xFF, nram_end - nram);
    body();
  }
}

}  // namespace bang
}  // namespace stand_in

cnrtRet_t cnrtGetDeviceCount(unsigned* count) { return *count = device_count(), cnrtSuccess; }
cnrtRet_t cnrtGetDevice(int* device) { return *device = current_device, cnrtSuccess; }
cnrtRet_t cnrtSetDevice(int device) { return select_device(device), cnrtGetLastError(); }
cnrtRet_t cnrtDeviceGetAttribute(int* value, cnrtDeviceAttr_t attribute, int) {
  return *value = attribute == cnrtAttrClusterCount ? 3 : 4, cnrtSuccess;
}
cnrtRet_t cnrtGetLastError() { return take_fault() ? cnrtErrorUnknown : cnrtSuccess; }
const char* cnrtGetErrorStr(cnrtRet_t) { return reported; }
