// ACL's runtime, and aclnn's objects and executors, for aclnn.cpp alone.
#pragma once

#include <utility>

#include "acl_tensor.h"

struct aclScalar {
  double value;
  bool is_integer;
};
struct aclIntArray {
  Sizes values;
};
struct aclTensorList {
  std::vector<const aclTensor*> items;
};

constexpr aclnnStatus kInvalid = 161002;
constexpr uint64_t kWorkspaceBytes = 1000;  // that every operator asks for, and overwrites

struct aclOpExecutor {
  std::function<void()> work;
  uint64_t workspace;
  bool is_cached, repeatable = false;
};

// Opyard runs or destroys each executor before it asks for the next.
thread_local bool has_live_executor = false;

inline aclnnStatus status() { return take_fault() ? kInvalid : ACL_SUCCESS; }

// `copies` is the size in bytes of any temporary tensors that the operator has in its workspace.
inline aclnnStatus plan(uint64_t* workspace, aclOpExecutor** executor, std::function<void()> work,
                        uint64_t copies = 0) {
  thread_local bool is_cached = false;
  if (std::exchange(has_live_executor, false)) return fault = "an executor leaked", status();
  is_cached = !is_cached;  // CANN caches its plans, so either kind may come back
  *workspace = kWorkspaceBytes + copies;
  *executor = new aclOpExecutor{std::move(work), *workspace, is_cached};
  has_live_executor = true;
  return ACL_SUCCESS;
}

inline aclnnStatus execute(void* workspace, uint64_t size, aclOpExecutor* executor,
                           aclrtStream stream) {
  if (size < executor->workspace) fault = "the workspace is too small";
  if (!fault && is_usable(stream)) memset(workspace, 0xFF, size), executor->work();
  if (!executor->repeatable) aclDestroyAclOpExecutor(executor);
  return status();
}

#define OPERATOR(header, Name, ...)                                                        \
  extern "C" aclnnStatus aclnn##Name(void* memory, uint64_t size, aclOpExecutor* executor, \
                                     aclrtStream stream) {                                 \
    return execute(memory, size, executor, stream);                                        \
  }                                                                                        \
  DECLARE_OPERATOR(Name, __VA_ARGS__)

#define LIMIT(...) \
  if (!(__VA_ARGS__)) return fault = "aclnn needs " #__VA_ARGS__, status()

#define PLAN(...) plan(workspace, executor, __VA_ARGS__)

aclError aclrtGetDeviceCount(uint32_t* count) { return *count = device_count(), ACL_SUCCESS; }
aclError aclrtGetDevice(int32_t* device) { return *device = current_device, ACL_SUCCESS; }
aclError aclrtSetDevice(int32_t device) { return select_device(device), status(); }
const char* aclGetRecentErrMsg() { return reported; }

aclError aclrtMemsetAsync(void* to, size_t room, int32_t value, size_t bytes, aclrtStream stream) {
  if (!bytes || bytes > room) fault = "invalid size";
  if (!fault && is_usable(stream)) memset(to, value, bytes);
  return status();
}

aclTensor* aclCreateTensor(const int64_t* shape, uint64_t rank, aclDataType type,
                           const int64_t* strides, int64_t offset, aclFormat,
                           const int64_t* storage, uint64_t storage_rank, void* data) {
  const aclTensor tensor{{shape, shape + rank}, {strides, strides + rank}, type, data};
  int64_t last = 0;
  for (uint64_t axis = 0; axis < rank; ++axis) last += (shape[axis] - 1) * strides[axis];
  const bool fits =
      rank > 0 && tensor.count() && !offset && last < product({storage, storage + storage_rank});
  return fits ? new aclTensor(tensor) : nullptr;
}

aclScalar* aclCreateScalar(void* value, aclDataType type) {
  if (type == ACL_INT64) return new aclScalar{double(*static_cast<int64_t*>(value)), true};
  return type == ACL_FLOAT ? new aclScalar{*static_cast<float*>(value), false} : nullptr;
}
aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t count) {
  return new aclIntArray{{values, values + count}};
}
aclTensorList* aclCreateTensorList(const aclTensor* const* items, uint64_t count) {
  return new aclTensorList{{items, items + count}};
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) { return delete tensor, ACL_SUCCESS; }
aclnnStatus aclDestroyScalar(const aclScalar* scalar) { return delete scalar, ACL_SUCCESS; }
aclnnStatus aclDestroyIntArray(const aclIntArray* array) { return delete array, ACL_SUCCESS; }
aclnnStatus aclDestroyTensorList(const aclTensorList* list) {
  for (const aclTensor* item : list->items) delete item;
  return delete list, ACL_SUCCESS;
}

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
  if (executor->is_cached) return kInvalid;
  return executor->repeatable = true, ACL_SUCCESS;
}
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
  has_live_executor = false;
  return delete executor, ACL_SUCCESS;
}
