// Tensors with arithmetic, so that a kernel reads like its reference. Each operation is an aclnn
// call, or two. A result is contiguous scratch in the workspace, and no array may be empty.
#pragma once

#include "platforms/ascend/aclnn.h"

namespace opyard::ascend {

// Like any view, a const array still lets its elements be written. Axes count from 0.
struct Array : Tensor {
  Array(Launcher& launcher, const Tensor& tensor) : Tensor(tensor), launcher(&launcher) {}

  Shape sizes() const { return {shape, shape + rank}; }

  // Views of the same memory.
  Array view(const Shape& dense_shape) const;  // from the first element on, whatever the strides
  Array view_as(DType) const;                  // its rows must be contiguous
  Array narrow(int axis, int64_t first, int64_t size) const;
  Array permute(const std::vector<int>& axes) const;
  Array transpose() const;  // the last two axes

  // A view if the array is contiguous, and otherwise a copy.
  Array reshape(const Shape&) const;
  // Always a contiguous copy.
  Array to(DType) const;
  Array to_float() const { return to(DType::float32); }

  // These change the array.
  void assign(const Tensor& values) const;  // of the same shape, and of any dtype
  void fill(Number) const;
  void fill_where(const Array& mask, Number) const;
  void put_rows(const Array& indices, const Array& rows) const;

  Array select(int axis, const Array& indices) const;  // the indices may have any shape
  Array clamp(Number least, Number most) const;
  Array floor_divide(int64_t) const;
  Array sum(int axis, DType) const;  // the axis stays, with a size of 1

  // Gives the result of an operator that takes one tensor and writes another like it.
  template <class Prepare, class Run>
  Array map(Prepare prepare, Run run) const;

  Launcher* launcher;
};

Array scratch(Launcher&, DType, const Shape&);
Array zeros(Launcher&, DType, const Shape&);
Array full(Launcher&, DType, const Shape&, Number);
Array arange(Launcher&, int64_t count);  // int64

template <class Prepare, class Run>
Array Array::map(Prepare prepare, Run run) const {
  const Array result = scratch(*launcher, dtype, sizes());
  launcher->call(prepare, run, *this, result);
  return result;
}

// The right side of an operator. It is broadcast, and an array must have the left side's dtype.
class Operand {
 public:
  Operand(const Array& array) : array_(&array) {}
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Operand(T number) : number_(number) {}

  // A number becomes an array, since aclnn's scalar forms round integers through float32.
  Array to_array(const Array& left) const {
    return array_ ? *array_ : full(*left.launcher, left.dtype, {1}, number_);
  }

 private:
  const Array* array_ = nullptr;
  Number number_ = 0;
};

Array operator+(const Array&, const Operand&);
Array operator-(const Array&, const Operand&);
Array operator*(const Array&, const Operand&);
void operator+=(const Array&, const Operand&);
void operator-=(const Array&, const Operand&);
void operator*=(const Array&, const Operand&);
void operator/=(const Array&, const Operand&);
Array operator>(const Array&, const Operand&);
Array operator|(const Array&, const Array&);

// The product of matrices, or of two stacks of them, summed in float32.
Array matmul(const Array&, const Array&);

// aclnn allows no index out of range. So they are clamped, and the caller masks the results.
struct Indices {
  Indices(const Array& given, int64_t size);  // `size` must be at least 1

  Array clamped;  // int64
  Array is_outside;
};

}  // namespace opyard::ascend
