from torch import Tensor

from ..common.packed import PANEL_WIDTH, with_layout
from ..quantized_experts.reference import quantized_experts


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
    hidden, inner = input.shape[1], gate_up.shape[1] * PANEL_WIDTH // 2
    gate_up, gate_up_layout = with_layout(gate_up, hidden, bit, True, gate_up_order)
    down, down_layout = with_layout(down, inner, bit, False, down_order)
    tensors = input, gate_up, down, topk_weights, topk_ids, out
    quantized_experts(*tensors, gate_up_order, down_order, expert_map, gate_up_layout, down_layout)
