from torch import Tensor

from ..common.maths import local_experts, widen


def moe_sum(
    input: Tensor, topk_ids: Tensor | None, expert_map: Tensor | None, output: Tensor
) -> None:
    routes = widen(input)
    if topk_ids is not None:
        routes = routes.where(local_experts(topk_ids, expert_map)[..., None] >= 0, 0)
    output.copy_(routes.sum(1))
