import torch
from torch import Tensor

from ..common.maths import local_experts, swiglu, widen


def unquantized_experts(
    input: Tensor,
    gate_up: Tensor,
    down: Tensor,
    topk_weights: Tensor,
    topk_ids: Tensor,
    out: Tensor,
) -> None:
    x = widen(input)
    experts = local_experts(topk_ids, None, len(gate_up))
    routes = x.new_zeros(*experts.shape, x.shape[1])
    for expert in experts[experts >= 0].unique().tolist():
        token, rank = torch.where(experts == expert)
        gated = widen(swiglu(x[token] @ widen(gate_up[expert]).T).to(input.dtype))
        routes[token, rank] = gated @ widen(down[expert]).T * topk_weights[token, rank, None]
    out.copy_(routes.sum(1))
