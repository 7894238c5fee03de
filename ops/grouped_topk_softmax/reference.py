from torch import Tensor

from ..common.maths import widen
from ..common.routing import best_groups_first, write_routes


def grouped_topk_softmax(
    gating_output: Tensor,
    topk_weights: Tensor,
    topk_indices: Tensor,
    is_padding: Tensor | None,
    n_group: int,
    topk_group: int,
    renormalize: bool,
    routed_scaling_factor: float,
) -> None:
    logits = widen(gating_output)
    probabilities = logits.softmax(-1)
    finite = probabilities.isfinite().all(-1, keepdim=True)
    logits, probabilities = logits.where(finite, 0), probabilities.where(finite, 0)

    group_scores = logits.unflatten(1, (n_group, logits.shape[1] // n_group)).amax(-1)
    ranked = best_groups_first(logits, group_scores, topk_group)
    outputs = topk_weights, topk_indices
    write_routes(ranked, probabilities, is_padding, renormalize, routed_scaling_factor, *outputs)
