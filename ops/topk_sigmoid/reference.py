from torch import Tensor

from ..common.routing import ranking, sigmoid_logits, write_routes


def topk_sigmoid(
    gating_output: Tensor,
    bias: Tensor | None,
    is_padding: Tensor | None,
    renormalize: bool,
    routed_scaling_factor: float,
    topk_weights: Tensor,
    topk_indices: Tensor,
    token_expert_indices: Tensor,
) -> None:
    logits = sigmoid_logits(gating_output)
    ranked = ranking(logits if bias is None else logits.sigmoid() + bias)
    outputs = topk_weights, topk_indices, token_expert_indices
    write_routes(ranked, logits.sigmoid(), is_padding, renormalize, routed_scaling_factor, *outputs)
