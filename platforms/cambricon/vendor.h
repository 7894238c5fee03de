// Launching BANG C kernels. A kernel runs once on every core, and the cores stride over its rows.
#pragma once

#include <bang.h>
#include <cnrt.h>

#define OPYARD_HOST_DEVICE __mlu_host__ __mlu_device__

#include "core/error.h"
#include "core/kernel.h"

namespace opyard::cambricon {

inline void require(cnrtRet_t status) {
  if (status == cnrtSuccess) return;
  (void)cnrtGetLastError();  // reported here, so it must not fail the next call too
  fail(OPYARD_DEVICE_ERROR, "%s (error %d)", cnrtGetErrorStr(status), int(status));
}

inline cnrtDim3_t tasks_for(int64_t rows, int device) {
  int clusters = 0, cores = 0;
  require(cnrtDeviceGetAttribute(&clusters, cnrtAttrClusterCount, device));
  require(cnrtDeviceGetAttribute(&cores, cnrtAttrMcorePerCluster, device));
  return {uint32_t(lesser(rows, clusters * cores)), 1, 1};
}

}  // namespace opyard::cambricon

// A macro, since cncc may not launch a kernel through a function pointer: no public code does so.
#define OPYARD_LAUNCH(kernel, rows, context, ...)                              \
  do {                                                                         \
    if ((rows) == 0) break;                                                    \
    const cnrtDim3_t launch_tasks = tasks_for((rows), (context).device.index); \
    const auto launch_queue = static_cast<cnrtQueue_t>((context).stream);      \
    kernel<<<launch_tasks, cnrtFuncTypeBlock, launch_queue>>>(__VA_ARGS__);    \
    require(cnrtGetLastError());                                               \
  } while (false)
