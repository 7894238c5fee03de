import torch
from torch import Tensor

from ..common.maths import local_experts, swiglu, widen
from ..pack_experts.reference import weights_in


def fused_experts(
    input: Tensor,
    gate_up: Tensor,
    down: Tensor,
    gate_up_order: Tensor | None,
    down_order: Tensor | None,
    topk_weights: Tensor,
    topk_ids: Tensor,
    expert_map: Tensor | None,
    bit: int,
    out: Tensor,
) -> None:
    x = widen(input)
    first = weights_in(gate_up, 64 * gate_up.shape[1], bit)
    second = weights_in(down, x.shape[1], bit)
    experts = local_experts(topk_ids, expert_map, len(gate_up))
    routes = x.new_zeros(*experts.shape, x.shape[1])
    for expert in experts[experts >= 0].unique().tolist():
        token, rank = torch.where(experts == expert)
        gated = swiglu(x[token] @ first.dequantize(expert, bit, x.dtype, gate_up_order).T)
        gated = gated.to(input.dtype).to(x.dtype)
        y = gated @ second.dequantize(expert, bit, x.dtype, down_order).T
        routes[token, rank] = y * topk_weights[token, rank, None].to(x.dtype)
    out.copy_(routes.sum(1))
