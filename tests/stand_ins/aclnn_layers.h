// The norms, the router and the matrix products.
//
// CANN generates the wrappers of RmsNorm, SwiGlu and MoeGatingTopKSoftmaxV2, and those ignore an
// output's strides. Here such an output is refused.
#pragma once

#include "aclnn_elementwise.h"

namespace {

void normalize(In x, In gamma, double epsilon, In y, In rstd) {
  Values values = x->read(), scales(rstd->count());
  const Values weights = gamma->read();
  for (size_t row = 0, width = x->width(); row < scales.size(); ++row) {
    double* const first = &values[row * width];
    scales[row] = 1 / sqrt(std::inner_product(first, first + width, first, 0.) / width + epsilon);
    for (size_t i = 0; i < width; ++i) first[i] *= scales[row] * weights[i];
  }
  y->write(values), rstd->write(scales);
}

Work map_rows(In self, In out, std::function<Values(Values)> function) {
  return [=] {
    Values values = self->read();
    for (auto row = values.begin(); row != values.end(); row += self->width()) {
      const Values results = function({row, row + self->width()});
      std::copy(results.begin(), results.end(), row);
    }
    out->write(values);
  };
}

Values softmax(Values values) {
  double total = 0;
  const double peak = *std::max_element(values.begin(), values.end());
  for (double& value : values) total += value = exp(value - peak);
  for (double& value : values) value = float(value / total);
  return values;
}

// In lanes of float32, which the compiler can make vectors of.
float dot(const float* a, const float* b, int64_t count) {
  constexpr int kLanes = 32;
  float lanes[kLanes] = {};
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    for (int i = 0; i < kLanes; ++i) lanes[i] += a[at + i] * b[at + i];
  }
  for (; at < count; ++at) lanes[at % kLanes] += a[at] * b[at];
  for (int half = kLanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lanes[i] += lanes[half + i];
  }
  return lanes[0];
}

std::vector<float> floats_of(const aclTensor& tensor) {
  const Values values = tensor.read();
  return {values.begin(), values.end()};
}

aclTensor transposed(aclTensor tensor) {
  std::swap(tensor.shape.back(), tensor.shape[tensor.rank() - 2]);
  std::swap(tensor.strides.back(), tensor.strides[tensor.rank() - 2]);
  return tensor;
}

// The weights of one output, from its signed nibbles. Each is rounded to the scales' type.
void dequantize(const uint8_t* bytes, const Values& scales, aclDataType type,
                std::vector<float>& weights) {
  const size_t group_size = weights.size() / scales.size();
  for (size_t group = 0; group < scales.size(); ++group) {
    float levels[16];
    for (int nibble = 0; nibble < 16; ++nibble) {
      const float level = (nibble < 8 ? nibble : nibble - 16) * scales[group];
      levels[nibble] = type == ACL_BF16 ? float(stand_in::BFloat16(level)) : float(_Float16(level));
    }
    for (size_t k = group * group_size; k < (group + 1) * group_size; ++k) {
      weights[k] = levels[bytes[k / 2] >> k % 2 * 4 & 15];  // the even element is the low half
    }
  }
}

}  // namespace

OPERATOR(rms_norm, RmsNorm, const aclTensor* x, const aclTensor* gamma, double epsilon,
         const aclTensor* y, const aclTensor* rstd) {
  LIMIT(is_float(x) && alike(x, y) && gamma->shape == Sizes{x->width()});
  LIMIT(rstd->type == ACL_FLOAT && rstd->shape == with_width(x, 1));
  LIMIT(y->is_contiguous() && rstd->is_contiguous());
  return PLAN([=] { normalize(x, gamma, epsilon, y, rstd); });
}

OPERATOR(add_rms_norm, AddRmsNorm, const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma,
         double epsilon, aclTensor* y, aclTensor* rstd, aclTensor* x) {
  LIMIT(is_float(x1) && alike(x1, x2) && alike(x1, x) && alike(x1, y) && epsilon >= 0);
  LIMIT(gamma->type == x->type && gamma->shape == Sizes{x->width()});
  LIMIT(rstd->type == ACL_FLOAT && rstd->shape == with_width(x, 1));
  const Work add = combine(x1, x2, x, [](double a, double b) { return a + b; });
  return PLAN([=] { add(), normalize(x, gamma, epsilon, y, rstd); });
}

OPERATOR(layer_norm, LayerNorm, const aclTensor* x, const aclIntArray* shape,
         const aclTensor* weight, const aclTensor* bias, double epsilon, aclTensor* out,
         aclTensor* means, aclTensor* rstd) {
  LIMIT(is_float(x) && alike(x, out) && shape->values == Sizes{x->width()} && !means && !rstd);
  for (const In vector : {weight, bias}) {
    LIMIT(!vector || (vector->type == x->type && vector->shape == shape->values));
  }
  return PLAN(map_rows(x, out, [=, width = x->width()](Values row) {
    const Values weights = weight ? weight->read() : Values(width, 1);
    const Values biases = bias ? bias->read() : Values(width);
    const double mean = std::accumulate(row.begin(), row.end(), 0.) / width;
    for (double& value : row) value -= mean;
    const double variance = std::inner_product(row.begin(), row.end(), row.begin(), 0.) / width;
    for (int64_t i = 0; i < width; ++i) {
      row[i] = row[i] / sqrt(variance + epsilon) * weights[i] + biases[i];
    }
    return row;
  }));
}

OPERATOR(softmax, Softmax, const aclTensor* self, int64_t dim, aclTensor* out) {
  LIMIT(is_float(self) && alike(self, out) && dim == self->rank() - 1);
  return PLAN(map_rows(self, out, softmax));
}

OPERATOR(swi_glu, SwiGlu, const aclTensor* x, int64_t dim, const aclTensor* out) {
  LIMIT(is_float(x) && x->type == out->type && x->is_contiguous() && out->is_contiguous());
  LIMIT(dim == -1 && x->shape == with_width(out, 2 * out->width()));
  return PLAN([=, width = out->width()] {
    const Values both = x->read();
    Values values(out->count());
    for (size_t i = 0; i < values.size(); ++i) {
      const size_t at = i + i / width * width;
      values[i] = both[at] * sigmoid(both[at]) * both[at + width];
    }
    out->write(values);
  });
}

OPERATOR(moe_gating_top_k_softmax_v2, MoeGatingTopKSoftmaxV2, const aclTensor* x,
         const aclTensor* finished, int64_t k, int64_t renorm, bool keeps_softmax,
         const aclTensor* y, const aclTensor* experts, const aclTensor* kept_softmax) {
  LIMIT(!finished && !keeps_softmax && !kept_softmax && (renorm == 0 || renorm == 1));
  LIMIT(is_float(x) && x->rank() == 2 && 0 < k && k <= 1024 && k <= x->width());
  LIMIT(y->type == x->type && y->shape == with_width(x, k));
  LIMIT(experts->type == ACL_INT32 && experts->shape == y->shape);
  LIMIT(y->is_contiguous() && experts->is_contiguous());
  return PLAN([=] {
    const Values logits = x->read();
    Values weights, chosen;
    for (auto row = logits.begin(); row != logits.end(); row += x->width()) {
      Values scores(row, row + x->width()), best(k);
      if (!renorm) scores = softmax(scores);
      Sizes order(scores.size());
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(),
                       [&](int a, int b) { return scores[a] > scores[b]; });
      for (int64_t j = 0; j < k; ++j) best[j] = scores[order[j]];
      if (renorm) best = softmax(best);
      weights.insert(weights.end(), best.begin(), best.end());
      chosen.insert(chosen.end(), order.begin(), order.begin() + k);
    }
    y->write(weights), experts->write(chosen);
  });
}

// Matrices or stacks of them, of one type.
OPERATOR(matmul, Matmul, const aclTensor* self, const aclTensor* other, aclTensor* out,
         int8_t math_type) {
  LIMIT(is_float(self) && other->type == self->type && out->type == self->type && math_type == 0);
  LIMIT(self->rank() >= 2 && out->is_contiguous() &&
        out->shape == with_width(self, other->width()));
  LIMIT(other->shape == with_size(out, out->rank() - 2, self->width()));
  return PLAN([=, M = self->shape[self->rank() - 2], K = self->width(), N = out->width()] {
    const std::vector<float> rows = floats_of(*self), columns = floats_of(transposed(*other));
    Values values(out->count());
    for (int64_t row = 0; row < out->count() / N; ++row) {
      for (int64_t n = 0; n < N; ++n) {
        values[row * N + n] = dot(&rows[row * K], &columns[(row / M * N + n) * K], K);
      }
    }
    out->write(values);
  });
}

// One tensor in each list, grouped by rows, with transposed 4-bit weights scaled by group.
OPERATOR(grouped_matmul_v4, GroupedMatmulV4, const aclTensorList* xs, const aclTensorList* weights,
         const aclTensorList* bias, const aclTensorList* scale, const aclTensorList* offset,
         const aclTensorList* weight_scales, const aclTensorList* weight_offsets,
         const aclTensorList* token_scale, const aclTensor* groups, const aclTensorList* activation,
         const aclTensorList* activation_scale, const aclTensorList* activation_offset,
         int64_t split, int64_t group_type, int64_t list_type, int64_t activation_type,
         aclTensorList* outs, aclTensorList* features, aclTensorList* dynamic_scale) {
  LIMIT(!bias && !scale && !offset && !token_scale && !features && !dynamic_scale);
  LIMIT(!activation && !activation_scale && !activation_offset && activation_type == 0);
  LIMIT(weight_scales && weight_offsets && groups && groups->type == ACL_INT64);
  LIMIT((split == 2 || split == 3) && group_type == 0 && list_type == 1);
  const In x = xs->items[0], w = weights->items[0], scales = weight_scales->items[0],
           offsets = weight_offsets->items[0], out = outs->items[0];
  const int64_t E = groups->count(), K = x->width(), N = out->width(), G = scales->shape[1];
  LIMIT(is_half(x) && x->is_contiguous() && out->type == x->type && out->shape == with_width(x, N));
  LIMIT(w->type == ACL_INT4 && w->shape == Sizes({E, K, N}) && w->strides == Sizes({N * K, 1, K}));
  LIMIT(scales->type == x->type && scales->shape == Sizes({E, G, N}) && alike(scales, offsets));
  LIMIT(scales->is_contiguous() && K % G == 0 && K / G % 2 == 0 && E <= 1024 && K < 65536);
  return PLAN([=] {
    for (const double value : offsets->read()) {
      if (value != 0) fault = "aclnn needs symmetric weights when they are in groups";
    }
    const std::vector<float> rows = floats_of(*x);
    const Values counts = groups->read(), by_output = transposed(*scales).read();
    if (std::accumulate(counts.begin(), counts.end(), 0.) > x->shape[0]) {
      fault = "the groups have more rows than the input";
      return;
    }
    Values values(out->count(), NAN);  // rows that no group has are undefined
    std::vector<float> output(K);
    for (int64_t e = 0, first = 0; e < E; first += counts[e++]) {
      for (int64_t n = 0; n < N && counts[e] > 0; ++n) {
        const auto own = by_output.begin() + (e * N + n) * G;
        dequantize(static_cast<uint8_t*>(w->data) + (e * N + n) * K / 2, {own, own + G}, x->type,
                   output);
        for (int64_t row = first; row < first + counts[e]; ++row) {
          values[row * N + n] = dot(&rows[row * K], output.data(), K);
        }
      }
    }
    out->write(values);
  });
}
