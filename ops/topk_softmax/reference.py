from torch import Tensor

from ..common.maths import widen
from ..common.routing import ranking, write_routes


def topk_softmax(
    gating_output: Tensor,
    bias: Tensor | None,
    is_padding: Tensor | None,
    renormalize: bool,
    topk_weights: Tensor,
    topk_indices: Tensor,
    token_expert_indices: Tensor,
) -> None:
    logits = widen(gating_output)
    probabilities = logits.softmax(-1)
    finite = probabilities.isfinite().all(-1, keepdim=True)
    ranked = ranking((logits if bias is None else probabilities + bias).where(finite, 0))
    outputs = topk_weights, topk_indices, token_expert_indices
    write_routes(ranked, probabilities.where(finite, 0), is_padding, renormalize, 1, *outputs)
