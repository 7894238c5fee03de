#include "core/view.h"

#include <algorithm>
#include <cinttypes>

namespace opyard {
namespace {

// With these limits no product in a shape rule or an offset can overflow.
constexpr int64_t kMaxSize = INT32_MAX, kMaxSpan = int64_t{1} << 48;

}  // namespace

void borrow(const char* name, const DLTensor* source, Tensor& view) {
  if (!source) return;
  if (source->ndim < 0 || source->ndim > Tensor::kMaxRank) {
    fail(OPYARD_ARGUMENT_ERROR, "%s: has %d axes, and the limit is %d", name, source->ndim,
         Tensor::kMaxRank);
  }
  if (source->ndim && !source->shape) fail(OPYARD_ARGUMENT_ERROR, "%s: its shape is null", name);

  const DLDataType dtype = source->dtype;
  view.present = true;
  view.data = source->data ? static_cast<char*>(source->data) + source->byte_offset : nullptr;
  view.dtype = DType(dtype.code | dtype.bits << 8 | uint32_t{dtype.lanes} << 16);
  view.device = {source->device.device_type, source->device.device_id};
  view.rank = source->ndim;

  int64_t dense = 1;
  for (int axis = view.rank - 1; axis >= 0; --axis) {
    const int64_t size = source->shape[axis];
    if (size < 0 || size > kMaxSize) {
      fail(OPYARD_ARGUMENT_ERROR, "%s: axis %d has size %" PRId64 ", outside 0 to %" PRId64, name,
           axis, size, kMaxSize);
    }
    // Frameworks put any stride on an axis that is never stepped along.
    const int64_t stride = source->strides && size > 1 ? source->strides[axis] : dense;
    if (stride < 0) fail(OPYARD_ARGUMENT_ERROR, "%s: axis %d has a negative stride", name, axis);
    if (double(size) * std::max(stride, dense) > kMaxSpan) {
      fail(OPYARD_ARGUMENT_ERROR, "%s: spans more than 2^48 elements", name);
    }
    view.shape[axis] = size;
    view.strides[axis] = stride;
    dense *= std::max<int64_t>(size, 1);
  }
  if (!view.data && view.count()) {
    fail(OPYARD_ARGUMENT_ERROR, "%s: has elements but no memory (a fake tensor?)", name);
  }
}

std::string name_of(DType dtype) {
  if (dtype == DType::boolean) return "bool";
  const uint32_t word = uint32_t(dtype), code = word & 0xFF, lanes = word >> 16;
  // By DLPack's code. From "float8_e3m4" on, a code implies its bits.
  const char* const kinds[] = {"int",
                               "uint",
                               "float",
                               "handle",
                               "bfloat",
                               "complex",
                               "bool",
                               "float8_e3m4",
                               "float8_e4m3",
                               "float8_e4m3b11fnuz",
                               "float8_e4m3fn",
                               "float8_e4m3fnuz",
                               "float8_e5m2",
                               "float8_e5m2fnuz",
                               "float8_e8m0fnu",
                               "float6_e2m3fn",
                               "float6_e3m2fn",
                               "float4_e2m1fn"};
  if (code >= std::size(kinds)) return "DLPack type " + std::to_string(code);
  std::string name = kinds[code];
  if (code < kDLFloat8_e3m4) name += std::to_string(word >> 8 & 0xFF);
  return lanes == 1 ? name : name + "x" + std::to_string(lanes);
}

}  // namespace opyard
