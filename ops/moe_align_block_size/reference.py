import torch
from torch import Tensor

from ..common.maths import local_experts


def moe_align_block_size(
    topk_ids: Tensor,
    expert_map: Tensor | None,
    num_experts: int,
    block_size: int,
    sorted_token_ids: Tensor,
    expert_ids: Tensor,
    num_tokens_post_pad: Tensor,
) -> None:
    experts = local_experts(topk_ids, expert_map, num_experts).flatten()
    sorted_token_ids.fill_(len(experts))
    expert_ids.fill_(-1)
    block = 0
    for expert in experts[experts >= 0].unique().tolist():
        (routes,) = torch.where(experts == expert)
        blocks = -(-len(routes) // block_size)
        sorted_token_ids[block * block_size :][: len(routes)] = routes
        expert_ids[block : block + blocks] = expert
        block += blocks
    num_tokens_post_pad.fill_(block * block_size)
