// Arithmetic on two 16-bit floats in one register.
#pragma once

#include "platforms/nvidia/ptx.h"

namespace opyard::nvidia {

template <class T>
struct PairOf;
template <>
struct PairOf<Float16> {
  using Type = __half2;
};
template <>
struct PairOf<BFloat16> {
  using Type = __nv_bfloat162;
};

template <class T>
using Pair = typename PairOf<T>::Type;

template <class T>
__device__ Pair<T> as_pair(uint32_t bits) {
  return reinterpret_cast<const Pair<T>&>(bits);
}

template <class Pair>
__device__ uint32_t pair_bits(Pair pair) {
  return reinterpret_cast<const uint32_t&>(pair);
}

// The low half of `bits`, twice.
template <class T>
__device__ Pair<T> twice(uint32_t bits) {
  return as_pair<T>(__byte_perm(bits, 0, 0x1010));
}

template <class T>
__device__ uint32_t round_pair(float2 values) {
  if constexpr (std::is_same_v<Pair<T>, __half2>) {
    return pair_bits(__float22half2_rn(values));
  } else {
    return pair_bits(__float22bfloat162_rn(values));
  }
}

}  // namespace opyard::nvidia
