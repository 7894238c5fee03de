from functools import partial

from torch import Tensor

from ..common.maths import widen
from ..common.routed_gemm import multiply, routes_by_expert
from ..common.wna16 import Weights


def moe_wna16_gemm(
    input: Tensor,
    b_qweight: Tensor,
    b_scales: Tensor,
    b_qzeros: Tensor | None,
    topk_weights: Tensor | None,
    sorted_token_ids: Tensor,
    expert_ids: Tensor,
    num_tokens_post_pad: Tensor,
    top_k: int,
    block_size_m: int,
    block_size_n: int,
    block_size_k: int,
    bit: int,
    output: Tensor,
) -> None:
    x, weights = widen(input), Weights(b_qweight, b_scales, b_qzeros)
    plan = sorted_token_ids, expert_ids, num_tokens_post_pad
    routes_of = routes_by_expert(*plan, block_size_m, len(x) * top_k)
    weight_of = partial(weights.dequantize, bit=bit, dtype=x.dtype)
    multiply(x, weight_of, len(b_qweight), routes_of, topk_weights, top_k, output)
