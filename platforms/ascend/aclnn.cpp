#include "platforms/ascend/aclnn.h"

#include <aclnnop/aclnn_cast.h>

#include <map>

#include "ops/common/dtypes.h"

namespace opyard::ascend {
namespace {

aclTensor* describe(const Tensor& tensor) {
  // A contiguous tensor's storage has its shape. Any other's is the flat span that it reaches.
  int64_t span = 1, dense = 1;
  bool contiguous = true;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    span += (tensor.shape[axis] - 1) * tensor.strides[axis];
    contiguous &= tensor.strides[axis] == dense;
    dense *= tensor.shape[axis];
  }
  return aclCreateTensor(tensor.shape, tensor.rank, acl_type(tensor.dtype), tensor.strides, 0,
                         ACL_FORMAT_ND, contiguous ? tensor.shape : &span,
                         contiguous ? tensor.rank : 1, tensor.data);
}

}  // namespace

aclDataType acl_type(DType dtype) {
  static const std::map<DType, aclDataType> types{
      {kInt4, ACL_INT4},           {DType::uint8, ACL_UINT8},  {DType::int32, ACL_INT32},
      {DType::uint32, ACL_UINT32}, {DType::int64, ACL_INT64},  {DType::float16, ACL_FLOAT16},
      {DType::bfloat16, ACL_BF16}, {DType::float32, ACL_FLOAT}};
  const auto found = types.find(dtype);
  if (found == types.end()) refuse_dtype(dtype, "only the types that aclnn has");
  return found->second;
}

Tensor reshaped(Tensor tensor, const std::vector<int64_t>& shape) {
  tensor.rank = shape.size();
  int64_t dense = 1;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    tensor.shape[axis] = shape[axis];
    tensor.strides[axis] = dense;
    dense *= shape[axis];
  }
  return tensor;
}

Tensor transposed(Tensor tensor) {
  std::swap(tensor.shape[tensor.rank - 1], tensor.shape[tensor.rank - 2]);
  std::swap(tensor.strides[tensor.rank - 1], tensor.strides[tensor.rank - 2]);
  return tensor;
}

Tensor Sequence::scratch(DType dtype, const std::vector<int64_t>& shape) {
  Tensor tensor = reshaped({true, nullptr, dtype, {}, 0, {}, {}}, shape);
  tensor.data = workspace_.take<char>(tensor.count() * tensor.item_size());
  return tensor;
}

Tensor Sequence::zeroed(const Tensor& tensor) const {
  const size_t bytes = tensor.count() * tensor.item_size();
  if (context_) require(aclrtMemsetAsync(tensor.data, bytes, 0, bytes, context_->stream));
  return tensor;
}

void Sequence::convert(const Tensor& from, const Tensor& to) {
  call(OPYARD_ACLNN(Cast), from, acl_type(to.dtype), to);
}

aclScalar* Sequence::scalar(int64_t value) {
  return keep(aclCreateScalar(&value, ACL_INT64), aclDestroyScalar);
}

// A list frees its tensors.
aclTensorList* Sequence::list_of(const Tensor& tensor) {
  const aclTensor* const item = describe(tensor);
  return keep(item ? aclCreateTensorList(&item, 1) : nullptr, aclDestroyTensorList);
}

aclTensor* Sequence::pass(const Tensor& tensor) { return keep(describe(tensor), aclDestroyTensor); }

}  // namespace opyard::ascend
