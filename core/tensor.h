// The borrowed view that kernels see.
#pragma once

#include <cstddef>
#include <cstdint>

// A platform whose device code uses these views defines this before it includes them.
#ifndef OPYARD_HOST_DEVICE
#define OPYARD_HOST_DEVICE
#endif

namespace opyard {

// DLPack's code, bits and lanes in one word, so a type that we do not serve can still be named.
enum class DType : uint32_t {
  boolean = 0x1'08'06,
  uint8 = 0x1'08'01,
  int8 = 0x1'08'00,
  int32 = 0x1'20'00,
  uint32 = 0x1'20'01,
  int64 = 0x1'40'00,
  float8_e4m3fn = 0x1'08'0A,
  float8_e5m2 = 0x1'08'0C,
  float16 = 0x1'10'02,
  bfloat16 = 0x1'10'04,
  float32 = 0x1'20'02,
};

constexpr DType kDTypes[] = {DType::boolean,       DType::uint8,       DType::int8,
                             DType::int32,         DType::uint32,      DType::int64,
                             DType::float8_e4m3fn, DType::float8_e5m2, DType::float16,
                             DType::bfloat16,      DType::float32};

struct Device {
  int32_t type;  // a DLDeviceType
  int32_t index;
};

OPYARD_HOST_DEVICE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
OPYARD_HOST_DEVICE constexpr int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
OPYARD_HOST_DEVICE constexpr int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }

struct Tensor {
  static constexpr int kMaxRank = 6;

  bool present = false;  // false for an optional argument that was left out
  void* data = nullptr;
  DType dtype{};
  Device device{};
  int rank = 0;
  int64_t shape[kMaxRank];
  int64_t strides[kMaxRank];  // in elements

  OPYARD_HOST_DEVICE int64_t item_size() const {
    const uint32_t bits = uint32_t(dtype) >> 8 & 0xFF, lanes = uint32_t(dtype) >> 16;
    return (bits * lanes + 7) / 8;
  }

  // A negative axis counts from the end. An axis that the tensor lacks has a stride of 0.
  int64_t stride(int axis) const {
    if (axis < 0) axis += rank;
    return 0 <= axis && axis < rank ? strides[axis] : 0;
  }

  // The product of the first `axes` sizes.
  int64_t count(int axes) const {
    int64_t product = 1;
    for (int axis = 0; axis < axes; ++axis) product *= shape[axis];
    return product;
  }
  int64_t count() const { return count(rank); }

  template <class T>
  OPYARD_HOST_DEVICE T* as() const {
    return static_cast<T*>(data);
  }

  // Rows lie along the last axis, and are numbered in row-major order over all the others.
  OPYARD_HOST_DEVICE int64_t row_offset(int64_t number) const {
    if (rank <= 2) return number * strides[0];
    int64_t offset = 0;
    // A fixed trip count keeps a GPU from copying the view to local memory.
    for (int axis = kMaxRank - 2; axis > 0; --axis) {
      if (axis >= rank - 1) continue;
      offset += number % shape[axis] * strides[axis];
      number /= shape[axis];
    }
    return offset + number * strides[0];
  }
  template <class T>
  OPYARD_HOST_DEVICE T* row(int64_t number) const {
    return as<T>() + row_offset(number);
  }

  // An element of a contiguous tensor of indices. A uint32 is read as an int32, so all ones is -1.
  // No valid index is lost that way, since no size reaches 2^31.
  OPYARD_HOST_DEVICE int64_t index(int64_t at) const {
    return dtype == DType::int64 ? as<int64_t>()[at] : as<int32_t>()[at];
  }
};

}  // namespace opyard
