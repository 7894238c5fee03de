// For main loops that keep a tile of sums in vector registers.
#pragma once

#include <type_traits>

namespace opyard::OPYARD_TARGET {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

// Calls `body` with `count`, from 1 to kMost, as a compile-time constant.
template <int kMost, class Body>
void with_constant(int count, Body body) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_constant<kMost - 1>(count, body);
  }
  body(std::integral_constant<int, kMost>{});
}

// Holds a value in a register, as it is. Otherwise GCC loads a vector again for each use, and
// regroups a chain of integer additions into a tree, whose terms then spill.
template <class Vector>
Vector in_register(Vector value) {
#ifdef __AVX2__
  asm volatile("" : "+v"(value));
#endif
  return value;
}

// Hides where a pointer came from. Otherwise GCC moves address arithmetic out of a loop, and then
// spills the many results.
template <class T>
T* opaque(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

}  // namespace opyard::OPYARD_TARGET
