#include "platforms/ascend/array.h"

#include <aclnnop/aclnn_add.h>
#include <aclnnop/aclnn_arange.h>
#include <aclnnop/aclnn_cast.h>
#include <aclnnop/aclnn_clamp.h>
#include <aclnnop/aclnn_div.h>
#include <aclnnop/aclnn_fill_scalar.h>
#include <aclnnop/aclnn_floor_divide.h>
#include <aclnnop/aclnn_gt_tensor.h>
#include <aclnnop/aclnn_index_copy.h>
#include <aclnnop/aclnn_index_select.h>
#include <aclnnop/aclnn_logical_or.h>
#include <aclnnop/aclnn_masked_fill_scalar.h>
#include <aclnnop/aclnn_matmul.h>
#include <aclnnop/aclnn_mul.h>
#include <aclnnop/aclnn_ne_tensor.h>
#include <aclnnop/aclnn_reduce_sum.h>
#include <aclnnop/aclnn_sub.h>

#include <algorithm>
#include <numeric>

#include "ops/common/dtypes.h"

namespace opyard::ascend {
namespace {

// Room for the result of an operator that broadcasts its operands.
Array result_for(const Array& left, const Array& right, DType dtype) {
  Shape shape(std::max(left.rank, right.rank), 1);
  for (const Array* operand : {&left, &right}) {
    const int skipped = shape.size() - operand->rank;
    for (int axis = 0; axis < operand->rank; ++axis) {
      shape[skipped + axis] = std::max(shape[skipped + axis], operand->shape[axis]);
    }
  }
  return scratch(*left.launcher, dtype, shape);
}

// Writes `left` with `right` to `out`.
using Arithmetic = void (*)(const Array& left, const Array& right, const Array& out);

void add(const Array& left, const Array& right, const Array& out) {
  out.launcher->call(OPYARD_ACLNN(Add), left, right, /*alpha=*/out.launcher->scalar(1), out);
}
void subtract(const Array& left, const Array& right, const Array& out) {
  out.launcher->call(OPYARD_ACLNN(Sub), left, right, /*alpha=*/out.launcher->scalar(1), out);
}
void multiply(const Array& left, const Array& right, const Array& out) {
  out.launcher->call(OPYARD_ACLNN(Mul), left, right, out);
}

Array compute(Arithmetic arithmetic, const Array& left, const Operand& operand) {
  const Array right = operand.to_array(left), result = result_for(left, right, left.dtype);
  arithmetic(left, right, result);
  return result;
}

template <class Prepare, class Run>
Array compare(Prepare prepare, Run run, const Array& left, const Array& right) {
  const Array result = result_for(left, right, DType::boolean);
  left.launcher->call(prepare, run, left, right, result);
  return result;
}

// All ones in uint32 stands for -1.
Array as_int64(Array indices) {
  require_index_type(indices.dtype);
  if (indices.dtype == DType::int64) return indices;
  indices.dtype = DType::int32;
  return indices.to(DType::int64);
}

}  // namespace

Array Array::view(const Shape& dense_shape) const {
  Array result = *this;
  result.rank = dense_shape.size();
  int64_t dense = 1;
  for (int axis = result.rank - 1; axis >= 0; --axis) {
    result.shape[axis] = dense_shape[axis];
    result.strides[axis] = dense;
    dense *= dense_shape[axis];
  }
  return result;
}

Array Array::view_as(DType other) const {
  Array result = *this;
  result.dtype = other;
  const int64_t old_bits = 8 * item_size(), new_bits = other == kInt4 ? 4 : 8 * result.item_size();
  result.shape[rank - 1] = shape[rank - 1] * old_bits / new_bits;
  for (int axis = 0; axis < rank - 1; ++axis) {
    result.strides[axis] = strides[axis] * old_bits / new_bits;
  }
  return result;
}

Array Array::narrow(int axis, int64_t first, int64_t size) const {
  Array result = *this;
  // Integer arithmetic, since scratch starts at a null pointer while the workspace is measured.
  const uintptr_t start = reinterpret_cast<uintptr_t>(data) + first * strides[axis] * item_size();
  result.data = reinterpret_cast<void*>(start);
  result.shape[axis] = size;
  return result;
}

Array Array::permute(const std::vector<int>& axes) const {
  Array result = *this;
  for (int axis = 0; axis < rank; ++axis) {
    result.shape[axis] = shape[axes[axis]];
    result.strides[axis] = strides[axes[axis]];
  }
  return result;
}

Array Array::transpose() const {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[rank - 1], axes[rank - 2]);
  return permute(axes);
}

Array Array::reshape(const Shape& new_shape) const {
  return (is_contiguous(*this) ? *this : to(dtype)).view(new_shape);
}

Array Array::to(DType other) const {
  const Array result = scratch(*launcher, other, sizes());
  result.assign(*this);
  return result;
}

void Array::assign(const Tensor& values) const {
  launcher->call(OPYARD_ACLNN(Cast), values, acl_type(dtype), *this);
}

void Array::fill(Number value) const {
  launcher->call(OPYARD_ACLNN(InplaceFillScalar), *this, launcher->scalar(value));
}

void Array::fill_where(const Array& mask, Number value) const {
  launcher->call(OPYARD_ACLNN(InplaceMaskedFillScalar), *this, mask, launcher->scalar(value));
}

void Array::put_rows(const Array& indices, const Array& rows) const {
  launcher->call(OPYARD_ACLNN(InplaceIndexCopy), *this, 0, indices, rows);
}

Array Array::select(int axis, const Array& indices) const {
  Shape flat_shape = sizes(), full_shape = sizes();
  flat_shape[axis] = indices.count();
  full_shape.insert(full_shape.erase(full_shape.begin() + axis), indices.shape,
                    indices.shape + indices.rank);
  const Array result = scratch(*launcher, dtype, flat_shape);
  launcher->call(OPYARD_ACLNN(IndexSelect), *this, axis, indices.reshape({indices.count()}),
                 result);
  return result.view(full_shape);
}

Array Array::clamp(Number least, Number most) const {
  const Array result = scratch(*launcher, dtype, sizes());
  launcher->call(OPYARD_ACLNN(Clamp), *this, launcher->scalar(least), launcher->scalar(most),
                 result);
  return result;
}

Array Array::floor_divide(int64_t divisor) const {
  const Array result = scratch(*launcher, dtype, sizes());
  launcher->call(OPYARD_ACLNN(FloorDivide), *this, Operand(divisor).to_array(*this), result);
  return result;
}

Array Array::sum(int axis, DType sum_dtype) const {
  Shape sum_shape = sizes();
  sum_shape[axis] = 1;
  const Array result = scratch(*launcher, sum_dtype, sum_shape);
  launcher->call(OPYARD_ACLNN(ReduceSum), *this, launcher->integers({axis}), /*keepDims=*/true,
                 acl_type(sum_dtype), result);
  return result;
}

Array scratch(Launcher& launcher, DType dtype, const Shape& shape) {
  Array array = Array(launcher, {true, nullptr, dtype, {}, 0, {}, {}}).view(shape);
  array.data = launcher.take(array.count() * array.item_size());
  return array;
}

Array zeros(Launcher& launcher, DType dtype, const Shape& shape) {
  const Array array = scratch(launcher, dtype, shape);
  launcher.clear(array);
  return array;
}

Array full(Launcher& launcher, DType dtype, const Shape& shape, Number value) {
  const Array array = scratch(launcher, dtype, shape);
  array.fill(value);
  return array;
}

Array arange(Launcher& launcher, int64_t count) {
  const Array array = scratch(launcher, DType::int64, {count});
  launcher.call(OPYARD_ACLNN(Arange), launcher.scalar(0), launcher.scalar(count),
                launcher.scalar(1), array);
  return array;
}

Array operator+(const Array& left, const Operand& right) { return compute(add, left, right); }
Array operator-(const Array& left, const Operand& right) { return compute(subtract, left, right); }
Array operator*(const Array& left, const Operand& right) { return compute(multiply, left, right); }

void operator+=(const Array& left, const Operand& right) { add(left, right.to_array(left), left); }
void operator-=(const Array& left, const Operand& right) {
  subtract(left, right.to_array(left), left);
}
void operator*=(const Array& left, const Operand& right) {
  multiply(left, right.to_array(left), left);
}
void operator/=(const Array& left, const Operand& right) {
  left.launcher->call(OPYARD_ACLNN(Div), left, right.to_array(left), left);
}

Array operator>(const Array& left, const Operand& right) {
  return compare(OPYARD_ACLNN(GtTensor), left, right.to_array(left));
}
Array operator|(const Array& left, const Array& right) {
  return compare(OPYARD_ACLNN(LogicalOr), left, right);
}

Array matmul(const Array& left, const Array& right) {
  constexpr int kKeepDtype = 0;  // the other modes lower float32's precision
  Shape shape = left.sizes();
  shape.back() = right.shape[right.rank - 1];
  const Array result = scratch(*left.launcher, left.dtype, shape);
  left.launcher->call(OPYARD_ACLNN(Matmul), left, right, result, kKeepDtype);
  return result;
}

Indices::Indices(const Array& given, int64_t size) : clamped(given), is_outside(given) {
  const Array wide = as_int64(given);
  clamped = wide.clamp(0, size - 1);
  is_outside = compare(OPYARD_ACLNN(NeTensor), wide, clamped);
}

}  // namespace opyard::ascend
