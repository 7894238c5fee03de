// `fused_norm_router` as calls to the platform's kernels of the three operators that it joins.
#pragma once

#include "generated/ops/fused_add_rms_norm.h"
#include "generated/ops/fused_norm_router.h"
#include "generated/ops/grouped_topk_softmax.h"
#include "generated/ops/linear.h"

namespace opyard::OPYARD_TARGET {

struct RouterSteps {
  FusedAddRmsNorm norm;
  Linear projection;
  GroupedTopkSoftmax choice;
  void* projection_workspace;  // the other two need none

  RouterSteps(const FusedNormRouter& op, Workspace& workspace) {
    Tensor logits = op.topk_weights;
    logits.data = workspace.take<float>(op.M * op.E);
    logits.shape[1] = logits.strides[0] = op.E;
    logits.strides[1] = 1;

    norm.input = op.input;
    norm.residual = op.residual;
    norm.weight = op.norm_weight;
    norm.eps = op.eps;
    norm.residual_scale = op.residual_scale;
    norm.out = op.out;
    norm.residual_out = op.residual_out;
    norm.rows = op.M;
    norm.H = op.H;

    projection.input = op.out;
    projection.weight = op.router_weight;
    projection.bias = op.router_bias;
    projection.batch_invariant = op.batch_invariant;
    projection.out = logits;
    projection.rows = op.M;
    projection.K = op.H;
    projection.N = op.E;
    projection_workspace = workspace.take<char>(linear.workspace_size(&projection));

    choice.gating_output = logits;
    choice.renormalize = op.renormalize;
    choice.routed_scaling_factor = op.routed_scaling_factor;
    choice.topk_weights = op.topk_weights;
    choice.topk_indices = op.topk_indices;
    choice.M = op.M;
    choice.E = op.E;
    choice.top_k = op.top_k;
  }

  static void run(const FusedNormRouter&, const RouterSteps& steps, const Context& context) {
    Context inner = context;
    inner.workspace = steps.projection_workspace;
    fused_add_rms_norm.run(&steps.norm, inner);
    linear.run(&steps.projection, inner);
    grouped_topk_softmax.run(&steps.choice, inner);
  }
};

}  // namespace opyard::OPYARD_TARGET
