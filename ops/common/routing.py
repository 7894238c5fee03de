"""What the routers' references share."""

import torch
from torch import Tensor

from .maths import signed, widen


def without_nan(scores: Tensor) -> Tensor:
    return scores.where(~scores.isnan(), -torch.inf)


def sigmoid_logits(gating_output: Tensor) -> Tensor:
    return without_nan(widen(gating_output))


def ranking(scores: Tensor) -> Tensor:
    """The indices of the scores from the best down. Ties go to the lowest index."""
    # Adding 0 turns -0 into 0, which some devices' sorts would tell apart.
    return (without_nan(scores) + 0).argsort(dim=-1, descending=True, stable=True)


def best_groups_first(scores: Tensor, group_scores: Tensor, topk_group: int) -> Tensor:
    """Ranks the experts of the best `topk_group` groups, and then all the others."""
    group_size = scores.shape[1] // group_scores.shape[1]
    is_closed = ranking(group_scores).argsort() >= topk_group
    ranked = ranking(scores)
    in_closed_group = is_closed.gather(1, ranked // group_size)
    return ranked.gather(1, in_closed_group.to(torch.uint8).argsort(dim=1, stable=True))


def write_routes(
    ranked: Tensor,
    probabilities: Tensor,
    is_padding: Tensor | None,
    renormalize: bool,
    scale: float,
    topk_weights: Tensor,
    topk_indices: Tensor,
    token_expert_indices: Tensor | None = None,
) -> None:
    tokens, top_k = topk_weights.shape
    ids = ranked[:, :top_k]
    weights = probabilities.gather(-1, ids)
    if renormalize:
        total = weights.sum(-1, keepdim=True)
        weights = weights / total.where(total > 0, 1)
    if is_padding is not None:
        ids = ids.where(~is_padding[:, None], -1)
        weights = weights.where(~is_padding[:, None], 0)
    topk_weights.copy_(weights * scale)
    signed(topk_indices).copy_(ids)
    if token_expert_indices is not None:
        places = torch.arange(top_k * tokens, device=ids.device)
        token_expert_indices.copy_(places.view(top_k, tokens).T)
