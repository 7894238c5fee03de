import torch
from torch import Tensor

from ..common.marlin import fields, in_order, tiled
from ..common.maths import widen
from ..common.routed_gemm import multiply, routes_by_expert


def moe_wna16_marlin_gemm(
    input: Tensor,
    b_q_weight: Tensor,
    b_scales: Tensor,
    b_zeros: Tensor | None,
    topk_weights: Tensor | None,
    sorted_token_ids: Tensor,
    expert_ids: Tensor,
    num_tokens_post_pad: Tensor,
    top_k: int,
    block_size_m: int,
    bit: int,
    output: Tensor,
) -> None:
    x, k, (experts, groups, n) = widen(input), input.shape[1], b_scales.shape
    places = tiled(torch.arange(k * n, device=x.device).view(k, n), bit, False).flatten().argsort()

    def grouped_columns(row: Tensor) -> Tensor:
        return row.reshape(groups, n // 64, 8, 8).transpose(2, 3).reshape(groups, 1, n)

    def weight_of(expert: int) -> Tensor:
        q = fields(b_q_weight[expert], bit).flatten()[places].view(groups, k // groups, n)
        if b_zeros is None:
            q = q - (1 << bit - 1)
        else:
            q = q - grouped_columns(in_order(fields(b_zeros[expert], bit)))
        if groups > 1:
            scales = grouped_columns(b_scales[expert])
        else:
            scales = b_scales[expert].view(n // 32, 4, 4, 2).transpose(1, 2).flatten()
        return (q * scales.to(x.dtype)).view(k, n).T

    plan = sorted_token_ids, expert_ids, num_tokens_post_pad
    routes_of = routes_by_expert(*plan, block_size_m, len(x) * top_k)
    multiply(x, weight_of, experts, routes_of, topk_weights, top_k, output)
