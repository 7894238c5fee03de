from torch import Tensor

from ..common.routing import best_groups_first, sigmoid_logits, without_nan, write_routes


def grouped_topk(
    gating_output: Tensor,
    bias: Tensor,
    is_padding: Tensor | None,
    n_group: int,
    topk_group: int,
    renormalize: bool,
    routed_scaling_factor: float,
    topk_weights: Tensor,
    topk_indices: Tensor,
) -> None:
    probabilities = sigmoid_logits(gating_output).sigmoid()
    scores = without_nan(probabilities + bias)
    group_scores = scores.unflatten(1, (n_group, len(bias) // n_group)).topk(2).values.sum(-1)
    ranked = best_groups_first(scores, group_scores, topk_group)
    outputs = topk_weights, topk_indices
    write_routes(ranked, probabilities, is_padding, renormalize, routed_scaling_factor, *outputs)
