// The operators that compute each element by itself. Where aclnn would promote a type, these
// refuse it, since its rules for that differ between chips.
#pragma once

#include "acl_runtime.h"

namespace {

using Work = std::function<void()>;

Work map(In self, In out, std::function<double(double)> function) {
  return [=] {
    Values values = self->read();
    std::transform(values.begin(), values.end(), values.begin(), function);
    out->write(values);
  };
}

Work combine(In self, In other, In out, double (*function)(double, double)) {
  return [=] {
    Values left = self->read_as(out->shape), right = other->read_as(out->shape);
    std::transform(left.begin(), left.end(), right.begin(), left.begin(), function);
    out->write(left);
  };
}

bool can_broadcast(In self, In other, In out) {
  return self->type == other->type && out->shape == broadcast({self, other});
}
bool is_valid_arithmetic(In self, In other, In out) {
  return can_broadcast(self, other, out) && out->type == self->type && out->type != ACL_BOOL;
}
bool can_hold(In tensor, const aclScalar* scalar) { return is_float(tensor) || scalar->is_integer; }

double sigmoid(double x) { return 1 / (1 + exp(-x)); }
double maximum(double a, double b) { return a > b || a != a ? a : b; }

}  // namespace

OPERATOR(cast, Cast, const aclTensor* self, aclDataType type, aclTensor* out) {
  LIMIT(type == out->type && self->shape == out->shape);
  LIMIT(self->type != ACL_BOOL || self->is_contiguous());
  if (self->type != ACL_INT64 || type != ACL_INT64) return PLAN([=] { out->write(self->read()); });
  return PLAN([=] {  // a double would not hold these
    Sizes values(self->count());
    self->for_elements([&](auto element, int64_t i) { values[i] = element; });
    out->for_elements(
        [&](auto& element, int64_t i) { memcpy((void*)&element, &values[i], sizeof(element)); });
  });
}

OPERATOR(fill_scalar, InplaceFillScalar, aclTensor* self, const aclScalar* value) {
  LIMIT(can_hold(self, value));
  return PLAN([=] { self->write(Values(self->count(), value->value)); });
}

OPERATOR(arange, Arange, const aclScalar* start, const aclScalar* end, const aclScalar* step,
         aclTensor* out) {
  LIMIT(step->value == 1 && out->shape == Sizes{int64_t(end->value - start->value)});
  return PLAN([=] {
    Values values(out->count());
    std::iota(values.begin(), values.end(), start->value);
    out->write(values);
  });
}

OPERATOR(add, Add, const aclTensor* self, const aclTensor* other, const aclScalar* alpha,
         aclTensor* out) {
  LIMIT(is_valid_arithmetic(self, other, out) && alpha->value == 1);
  return PLAN(combine(self, other, out, [](double a, double b) { return a + b; }));
}

OPERATOR(sub, Sub, const aclTensor* self, const aclTensor* other, const aclScalar* alpha,
         aclTensor* out) {
  LIMIT(is_valid_arithmetic(self, other, out) && alpha->value == 1);
  return PLAN(combine(self, other, out, [](double a, double b) { return a - b; }));
}

OPERATOR(mul, Mul, const aclTensor* self, const aclTensor* other, aclTensor* out) {
  LIMIT(is_valid_arithmetic(self, other, out));
  return PLAN(combine(self, other, out, [](double a, double b) { return a * b; }));
}

OPERATOR(div, Div, const aclTensor* self, const aclTensor* other, aclTensor* out) {
  LIMIT(is_valid_arithmetic(self, other, out) && is_float(self));
  return PLAN(combine(self, other, out, [](double a, double b) { return a / b; }));
}

OPERATOR(floor_divide, FloorDivide, const aclTensor* self, const aclTensor* other, aclTensor* out) {
  LIMIT(is_valid_arithmetic(self, other, out) && is_index(self));
  return PLAN(combine(self, other, out, [](double a, double b) { return floor(a / b); }));
}

OPERATOR(maximum, Maximum, const aclTensor* self, const aclTensor* other, aclTensor* out) {
  LIMIT(is_valid_arithmetic(self, other, out));
  return PLAN(combine(self, other, out, maximum));
}

OPERATOR(gt_tensor, GtTensor, const aclTensor* self, const aclTensor* other, aclTensor* out) {
  LIMIT(can_broadcast(self, other, out) && out->type == ACL_BOOL);
  return PLAN(combine(self, other, out, [](double a, double b) { return double(a > b); }));
}

OPERATOR(ne_tensor, NeTensor, const aclTensor* self, const aclTensor* other, aclTensor* out) {
  LIMIT(can_broadcast(self, other, out) && out->type == ACL_BOOL);
  return PLAN(combine(self, other, out, [](double a, double b) { return double(a != b); }));
}

OPERATOR(logical_or, LogicalOr, const aclTensor* self, const aclTensor* other, aclTensor* out) {
  LIMIT(can_broadcast(self, other, out) && out->type == ACL_BOOL);
  return PLAN(combine(self, other, out, [](double a, double b) { return double(a || b); }));
}

// Beside an int64 scalar, bytes are widened to int32 and narrowed again, in the workspace.
OPERATOR(bitwise_xor_scalar, BitwiseXorScalar, const aclTensor* self, const aclScalar* other,
         aclTensor* out) {
  LIMIT(!is_float(self) && alike(self, out) && other->is_integer);
  const auto flip = [=](double x) { return int64_t(x) ^ int64_t(other->value); };
  return PLAN(map(self, out, flip), self->type == ACL_UINT8 ? 8 * self->count() : 0);
}

OPERATOR(clamp, Clamp, const aclTensor* self, const aclScalar* least, const aclScalar* most,
         aclTensor* out) {
  LIMIT(alike(self, out) && self->type != ACL_BOOL && can_hold(self, least) &&
        can_hold(self, most));
  return PLAN(map(self, out, [=](double x) { return std::clamp(x, least->value, most->value); }));
}

OPERATOR(masked_fill_scalar, InplaceMaskedFillScalar, aclTensor* self, const aclTensor* mask,
         const aclScalar* value) {
  LIMIT(mask->type == ACL_BOOL && self->shape == broadcast({self, mask}));
  LIMIT(self->type != ACL_UINT8 && can_hold(self, value));
  return PLAN([=] {
    Values values = self->read(), chosen = mask->read_as(self->shape);
    for (size_t i = 0; i < values.size(); ++i) values[i] = chosen[i] ? value->value : values[i];
    self->write(values);
  });
}

OPERATOR(s_where, SWhere, const aclTensor* condition, const aclTensor* self, const aclTensor* other,
         aclTensor* out) {
  LIMIT(condition->type == ACL_BOOL && self->type == out->type && other->type == out->type);
  LIMIT(out->shape == broadcast({condition, self, other}));
  return PLAN([=] {
    Values values = condition->read_as(out->shape);
    const Values if_true = self->read_as(out->shape), if_false = other->read_as(out->shape);
    for (size_t i = 0; i < values.size(); ++i) values[i] = values[i] ? if_true[i] : if_false[i];
    out->write(values);
  });
}

OPERATOR(exp, Exp, const aclTensor* self, aclTensor* out) {
  LIMIT(is_float(self) && alike(self, out));
  return PLAN(map(self, out, [](double x) { return exp(x); }));
}

OPERATOR(log, Log, const aclTensor* self, aclTensor* out) {
  LIMIT(is_float(self) && alike(self, out) && out->is_contiguous());
  return PLAN(map(self, out, [](double x) { return log(x); }));
}

OPERATOR(tanh, Tanh, const aclTensor* self, aclTensor* out) {
  LIMIT(is_float(self) && alike(self, out));
  return PLAN(map(self, out, [](double x) { return tanh(x); }));
}

OPERATOR(sigmoid, Sigmoid, const aclTensor* self, aclTensor* out) {
  LIMIT(is_float(self) && alike(self, out));
  return PLAN(map(self, out, sigmoid));
}

OPERATOR(gelu_v2, GeluV2, const aclTensor* x, int64_t approximate, aclTensor* y) {
  LIMIT(is_float(x) && alike(x, y) && (approximate == 0 || approximate == 1));
  return PLAN(map(x, y, [=](double v) {
    if (!approximate) return v * erfc(-v / sqrt(2)) / 2;
    return v * sigmoid(sqrt(8 / M_PI) * (v + 0.044715 * v * v * v));
  }));
}

OPERATOR(silu, Silu, const aclTensor* self, aclTensor* out) {
  LIMIT(is_float(self) && alike(self, out));
  return PLAN(map(self, out, [](double x) { return x * sigmoid(x); }));
}

OPERATOR(relu, Relu, const aclTensor* self, const aclTensor* out) {
  LIMIT(is_float(self) && alike(self, out));
  return PLAN(map(self, out, [](double x) { return maximum(x, 0); }));
}
