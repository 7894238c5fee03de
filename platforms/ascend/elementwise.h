// What the element-wise operators share. aclnn's own take any strides.
#pragma once

#include "platforms/ascend/array.h"

namespace opyard::ascend {

// Some aclnn operators refuse an empty tensor.
template <class Op, void (*call)(const Op&, Launcher&)>
void unless_empty(const Op& op, Launcher& launcher) {
  if (op.out.count() > 0) call(op, launcher);
}

template <class Op, void (*call)(const Op&, Launcher&)>
constexpr Kernel elementwise() {
  return kernel_of_steps<Op, unless_empty<Op, call>>();
}

// The same elements as integers, for kernels that only move bits. aclnn lacks some of our dtypes.
inline Array as_bits(Launcher& launcher, Tensor tensor) {
  const int64_t size = tensor.item_size();
  if (size == 1) tensor.dtype = DType::uint8;
  if (size == 2) tensor.dtype = kInt16;
  if (size == 4) tensor.dtype = DType::int32;
  return Array(launcher, tensor);
}

}  // namespace opyard::ascend
