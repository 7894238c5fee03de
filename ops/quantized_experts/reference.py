import torch
from torch import Tensor

from ..common.activations import round_activations
from ..common.formats import Layout
from ..common.maths import activate, local_experts, project, widen
from ..common.packed import PANEL_WIDTH, dequantize_packed


def quantized_experts(
    input: Tensor,
    gate_up: Tensor,
    down: Tensor,
    topk_weights: Tensor,
    topk_ids: Tensor,
    out: Tensor,
    gate_up_order: Tensor | None,
    down_order: Tensor | None,
    expert_map: Tensor | None,
    gate_up_layout: Layout,
    down_layout: Layout,
    gate_up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    hidden_act: str = "silu",
    swiglu_alpha: float = 0,
    swiglu_limit: float = 0,
    activations: str | None = None,
    batch_invariant: bool = False,
) -> None:
    x = widen(input)
    hidden, gate_up_rows = x.shape[1], PANEL_WIDTH * gate_up.shape[1]
    experts = local_experts(topk_ids, expert_map, len(gate_up))
    routes = x.new_zeros(*experts.shape, hidden)
    for e in experts[experts >= 0].unique().tolist():
        first = dequantize_packed(gate_up, gate_up_rows, gate_up_layout, e, gate_up_order)
        second = dequantize_packed(down, hidden, down_layout, e, down_order)
        token, rank = torch.where(experts == e)
        rows = round_activations(x[token], activations, gate_up_order, e)
        both = project(rows, first, gate_up_bias, e)
        gated = activate(both, hidden_act, swiglu_alpha, swiglu_limit).to(input.dtype).to(x.dtype)
        gated = round_activations(gated, activations, down_order, e)
        result = project(gated, second, down_bias, e)
        routes[token, rank] = result * topk_weights[token, rank, None].to(x.dtype)
    out.copy_(routes.sum(1))
