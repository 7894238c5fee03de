from torch import Tensor

from ..common.routing import ranking, sigmoid_logits, without_nan, write_routes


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
    scores, size = without_nan(probabilities + bias), len(bias) // n_group
    group_scores = scores.unflatten(1, (n_group, size)).topk(2).values.sum(-1)
    barred = ranking(group_scores).argsort() >= topk_group
    ranked = ranking(scores)
    ranked = ranked.gather(1, barred.gather(1, ranked // size).byte().argsort(dim=1, stable=True))
    outputs = topk_weights, topk_indices
    write_routes(ranked, probabilities, is_padding, renormalize, routed_scaling_factor, *outputs)
