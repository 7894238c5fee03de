// What the element-wise operators share. aclnn's own take any strides.
#pragma once

#include "platforms/ascend/array.h"

namespace opyard::ascend {

// aclnn describes no empty tensor.
template <class Op, void (*call)(const Op&, Sequence&)>
void unless_empty(const Op& op, Sequence& sequence) {
  if (op.out.count() > 0) call(op, sequence);
}

template <class Op, void (*call)(const Op&, Sequence&)>
constexpr Kernel elementwise() {
  return kernel_of_steps<Op, unless_empty<Op, call>>();
}

// The same elements as integers, for kernels that only move bits. aclnn lacks some of our dtypes.
inline Array as_bits(Sequence& sequence, Tensor tensor) {
  const int64_t size = tensor.item_size();
  if (size == 1) tensor.dtype = DType::uint8;
  if (size == 2) tensor.dtype = kInt16;
  if (size == 4) tensor.dtype = DType::int32;
  return Array(sequence, tensor);
}

}  // namespace opyard::ascend
