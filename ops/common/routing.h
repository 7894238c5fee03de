// The routers as one problem, for the kernels of every platform.
#pragma once

#include "core/tensor.h"
#include "ops/common/dtypes.h"

namespace opyard {

enum class Router { softmax, sigmoid, grouped, grouped_softmax };

OPYARD_HOST_DEVICE constexpr bool takes_softmax(Router router) {
  return router == Router::softmax || router == Router::grouped_softmax;
}
OPYARD_HOST_DEVICE constexpr bool has_groups(Router router) {
  return router == Router::grouped || router == Router::grouped_softmax;
}

// Small, since a GPU kernel pays for each byte of its arguments at every launch.
struct Routing {
  const void* logits;
  const float* bias = nullptr;  // may be null
  const uint8_t* is_padding;    // may be null
  float* weights;
  void* indices;
  int32_t* token_expert_indices = nullptr;
  int64_t row_stride;
  DType dtype;
  int32_t tokens, experts, top_k, groups = 1, top_groups = 1;
  float scale = 1;
  bool renormalize, wide_indices;

  template <class Op>
  explicit Routing(const Op& op)
      : logits(op.gating_output.data),
        is_padding(op.is_padding.template as<uint8_t>()),
        weights(op.topk_weights.template as<float>()),
        indices(op.topk_indices.data),
        row_stride(op.gating_output.strides[0]),
        dtype(op.gating_output.dtype),
        tokens(op.M),
        experts(op.E),
        top_k(op.top_k),
        renormalize(op.renormalize),
        wide_indices(op.topk_indices.dtype == DType::int64) {
    require_float_type(dtype);
    require_index_type(op.topk_indices.dtype);
  }

  OPYARD_HOST_DEVICE int32_t expert(int32_t route) const {
    return wide_indices ? static_cast<int64_t*>(indices)[route]
                        : static_cast<int32_t*>(indices)[route];
  }
  OPYARD_HOST_DEVICE void set_expert(int32_t route, int32_t expert) const {
    if (wide_indices) {
      static_cast<int64_t*>(indices)[route] = expert;
    } else {
      static_cast<int32_t*>(indices)[route] = expert;
    }
  }
};

template <Router kRouter, class Op>
Routing routing_of(const Op& op) {
  Routing routing(op);
  if constexpr (kRouter != Router::softmax) routing.scale = op.routed_scaling_factor;
  if constexpr (kRouter != Router::grouped_softmax) routing.bias = op.bias.template as<float>();
  if constexpr (has_groups(kRouter)) {
    routing.groups = op.n_group;
    routing.top_groups = op.topk_group;
  } else {
    routing.token_expert_indices = op.token_expert_indices.template as<int32_t>();
  }
  return routing;
}

}  // namespace opyard
