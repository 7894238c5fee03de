#include "platforms/ascend/aclnn.h"

#include <algorithm>
#include <map>

#include "ops/common/dtypes.h"

namespace opyard::ascend {
namespace {

aclTensor* describe(const Tensor& tensor) {
  // A contiguous tensor's storage has its shape. Any other's is the flat span that it reaches.
  int64_t span = 1, dense = 1;
  bool has_dense_strides = true;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    span += (tensor.shape[axis] - 1) * tensor.strides[axis];
    has_dense_strides &= tensor.strides[axis] == dense;
    dense *= tensor.shape[axis];
  }
  return aclCreateTensor(tensor.shape, tensor.rank, acl_type(tensor.dtype), tensor.strides, 0,
                         ACL_FORMAT_ND, has_dense_strides ? tensor.shape : &span,
                         has_dense_strides ? tensor.rank : 1, tensor.data);
}

}  // namespace

aclDataType acl_type(DType dtype) {
  static const std::map<DType, aclDataType> types{
      {kInt4, ACL_INT4},           {DType::uint8, ACL_UINT8},   {DType::int32, ACL_INT32},
      {DType::uint32, ACL_UINT32}, {DType::int64, ACL_INT64},   {DType::float16, ACL_FLOAT16},
      {DType::bfloat16, ACL_BF16}, {DType::float32, ACL_FLOAT}, {DType::boolean, ACL_BOOL},
      {kInt16, ACL_INT16}};
  const auto found = types.find(dtype);
  if (found == types.end()) refuse_dtype(dtype, "only the types that aclnn has");
  return found->second;
}

bool is_contiguous(const Tensor& tensor) {
  int64_t dense = 1;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != dense) return false;
    dense *= tensor.shape[axis];
  }
  return true;
}

void* Launcher::take(size_t bytes) {
  void* const memory = workspace_.take<char>(bytes);
  most_taken_ = std::max(most_taken_, workspace_.size());
  return memory;
}

void Launcher::clear(const Tensor& tensor) const {
  const size_t bytes = tensor.count() * tensor.item_size();
  if (context_) require(aclrtMemsetAsync(tensor.data, bytes, 0, bytes, context_->stream));
}

aclScalar* Launcher::scalar(Number number) {
  return keep(number.is_real ? aclCreateScalar(&number.real, ACL_FLOAT)
                             : aclCreateScalar(&number.integer, ACL_INT64),
              aclDestroyScalar);
}

aclIntArray* Launcher::integers(const Shape& values) {
  return keep(aclCreateIntArray(values.data(), values.size()), aclDestroyIntArray);
}

// A list frees its tensors.
aclTensorList* Launcher::list_of(const Tensor& tensor) {
  const aclTensor* const item = describe(tensor);
  return keep(item ? aclCreateTensorList(&item, 1) : nullptr, aclDestroyTensorList);
}

aclTensor* Launcher::tensor_of(const Tensor& tensor) {
  return tensor.present ? keep(describe(tensor), aclDestroyTensor) : nullptr;
}

}  // namespace opyard::ascend
