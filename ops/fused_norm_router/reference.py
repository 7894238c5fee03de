from torch import Tensor

from ..common.maths import widen
from ..fused_add_rms_norm.reference import fused_add_rms_norm
from ..grouped_topk_softmax.reference import grouped_topk_softmax
from ..linear.reference import linear


def fused_norm_router(
    input: Tensor,
    residual: Tensor,
    norm_weight: Tensor,
    router_weight: Tensor,
    out: Tensor,
    residual_out: Tensor,
    topk_weights: Tensor,
    topk_indices: Tensor,
    router_bias: Tensor | None,
    eps: float,
    residual_scale: float,
    renormalize: bool,
    routed_scaling_factor: float,
    batch_invariant: bool = False,
) -> None:
    fused_add_rms_norm(input, residual, norm_weight, eps, out, residual_out, residual_scale)
    logits = widen(input).new_empty(len(input), len(router_weight))
    linear(out.to(input.dtype), router_weight, logits, router_bias)
    rule = 1, 1, renormalize, routed_scaling_factor
    grouped_topk_softmax(logits, topk_weights, topk_indices, None, *rule)
