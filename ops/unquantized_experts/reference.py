import torch
from torch import Tensor

from ..common.maths import activate, local_experts, project, widen


def unquantized_experts(
    input: Tensor,
    gate_up: Tensor,
    down: Tensor,
    topk_weights: Tensor,
    topk_ids: Tensor,
    out: Tensor,
    gate_up_bias: Tensor | None,
    down_bias: Tensor | None,
    hidden_act: str,
    swiglu_alpha: float,
    swiglu_limit: float,
) -> None:
    x = widen(input)
    experts = local_experts(topk_ids, None, len(gate_up))
    routes = x.new_zeros(*experts.shape, x.shape[1])
    for expert in experts[experts >= 0].unique().tolist():
        token, rank = torch.where(experts == expert)
        both = project(x[token], gate_up[expert], gate_up_bias, expert)
        gated = widen(activate(both, hidden_act, swiglu_alpha, swiglu_limit).to(input.dtype))
        result = project(gated, down[expert], down_bias, expert)
        routes[token, rank] = result * topk_weights[token, rank, None]
    out.copy_(routes.sum(1))
