"""Stand-ins for transformers' modules, on our kernels."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from ..._nn.experts import Experts
from ...torch_ops import _current_operators


class ExpertsLayer(Experts):
    """`Experts` with transformers' order of arguments."""

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(hidden_states, top_k_weights.contiguous(), top_k_index.contiguous())


class RMSNorm(torch.nn.Module):
    def __init__(self, weight: torch.nn.Parameter, eps: float) -> None:
        super().__init__()
        self.weight, self.variance_epsilon = weight, eps

    def forward(self, hidden_states: Tensor) -> Tensor:
        x = hidden_states.contiguous()
        weight: Tensor = self.weight
        if x.dtype != weight.dtype:  # some models keep their residual in float32
            x, weight = x.float(), weight.float()
        out = torch.empty_like(x)
        _current_operators().rms_norm(x, weight, self.variance_epsilon, out)
        return out


def _empty_routes(router: Any, x: Tensor) -> tuple[Tensor, Tensor]:
    weights = x.new_empty((x.shape[0], router.top_k), dtype=torch.float32)
    return weights, torch.empty_like(weights, dtype=torch.int32)


def route_by_softmax(
    router: Any, renormalize: bool, hidden_states: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """A `forward` for routers like Mixtral's and Qwen's."""
    x = hidden_states.flatten(0, -2)
    logits = linear(x, router.weight)
    weights, ids = _empty_routes(router, x)
    _current_operators().topk_softmax(
        logits, None, None, renormalize, weights, ids, torch.empty_like(ids)
    )
    return logits, weights, ids


def route_by_groups(router: Any, hidden_states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A `forward` for routers like DeepSeek-V3's."""
    x = hidden_states.flatten(0, -2)
    logits = linear(x.float(), router.weight.float())
    weights, ids = _empty_routes(router, x)
    _current_operators().grouped_topk(
        logits,
        router.e_score_correction_bias.float(),
        None,
        router.num_group,
        router.topk_group,
        bool(router.norm_topk_prob),
        router.routed_scaling_factor,
        weights,
        ids,
    )
    return logits, weights, ids


def route(router: Any, hidden_states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The `forward` of the routers in models that release 0.1.0 pickled."""
    if hasattr(router, "e_score_correction_bias"):
        return route_by_groups(router, hidden_states)
    return route_by_softmax(router, bool(getattr(router, "norm_topk_prob", True)), hidden_states)
