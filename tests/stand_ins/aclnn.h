// What aclnn's operators share. ACL's own headers are the vendor's.
#pragma once

#include <acl/acl.h>

using aclnnStatus = int32_t;
struct aclTensor;
struct aclScalar;
struct aclIntArray;
struct aclTensorList;
struct aclOpExecutor;

extern "C" {
aclTensor* aclCreateTensor(const int64_t* shape, uint64_t rank, aclDataType, const int64_t* strides,
                           int64_t offset, aclFormat, const int64_t* storage_shape,
                           uint64_t storage_rank, void* data);
aclScalar* aclCreateScalar(void* value, aclDataType);
aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t count);
aclTensorList* aclCreateTensorList(const aclTensor* const*, uint64_t count);
aclnnStatus aclDestroyTensor(const aclTensor*);
aclnnStatus aclDestroyScalar(const aclScalar*);
aclnnStatus aclDestroyIntArray(const aclIntArray*);
aclnnStatus aclDestroyTensorList(const aclTensorList*);
aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor*);
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor*);
}

#define DECLARE_OPERATOR(Name, ...)                                                      \
  extern "C" aclnnStatus aclnn##Name(void*, uint64_t, aclOpExecutor*, aclrtStream);      \
  extern "C" aclnnStatus aclnn##Name##GetWorkspaceSize(__VA_ARGS__, uint64_t* workspace, \
                                                       aclOpExecutor** executor)
