"""Stand-ins for transformers' modules, on our kernels."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling
from torch.nn.functional import linear

from ... import _operators
from ..._nn.experts import Experts
from ...torch_ops import _OPS


def _operators_for_now() -> Any:
    return _OPS if is_compiling() else _operators


class ExpertsLayer(Experts):
    """`Experts` with transformers' order of arguments."""

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(hidden_states, top_k_weights.contiguous(), top_k_index.contiguous())


class RMSNorm(torch.nn.Module):
    def __init__(self, weight: torch.nn.Parameter, eps: float) -> None:
        super().__init__()
        self.weight, self.variance_epsilon = weight, eps

    def forward(self, hidden_states: Tensor) -> Tensor:
        out = torch.empty_like(hidden_states, memory_format=torch.contiguous_format)
        _operators_for_now().rms_norm(hidden_states, self.weight, self.variance_epsilon, out)
        return out


def route(router: Any, hidden_states: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A `forward` for transformers' routers, which keep the class that its hooks look for."""
    x = hidden_states.flatten(0, -2)
    weights = x.new_empty((x.shape[0], router.top_k), dtype=torch.float32)
    ids = torch.empty_like(weights, dtype=torch.int32)
    renormalize = bool(getattr(router, "norm_topk_prob", True))
    if "e_score_correction_bias" in router._buffers:
        logits, bias = linear(x.float(), router.weight.float()), router.e_score_correction_bias
        rule = router.num_group, router.topk_group, renormalize, router.routed_scaling_factor
        _operators_for_now().grouped_topk(logits, bias.float(), None, *rule, weights, ids)
    else:
        logits, places = linear(x, router.weight), torch.empty_like(ids)
        _operators_for_now().topk_softmax(logits, None, None, renormalize, weights, ids, places)
    return logits, weights, ids
