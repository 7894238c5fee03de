import torch
from torch import Tensor

from ..common.maths import signed, widen


def apply_penalties(
    token_ids: Tensor,
    prompt_lens: Tensor,
    seq_lens: Tensor,
    logits: Tensor,
    repetition_penalty: Tensor | None,
    frequency_penalty: Tensor | None,
    presence_penalty: Tensor | None,
) -> None:
    rows, vocabulary = logits.shape
    ids = signed(token_ids).long()
    places = torch.arange(ids.shape[1], device=ids.device)
    held = (places < seq_lens[:, None]) & (ids >= 0) & (ids < vocabulary)

    def counts(counted: Tensor) -> Tensor:
        # One more column takes the entries that are not counted.
        table = ids.new_zeros(rows, vocabulary + 1)
        return table.scatter_add(1, ids.where(counted, vocabulary), torch.ones_like(ids))[:, :-1]

    generated = counts(held & (places >= prompt_lens[:, None]))
    result = widen(logits)
    if repetition_penalty is not None:
        penalty = repetition_penalty[:, None]
        result = torch.where(result > 0, result / penalty, result * penalty)
    if frequency_penalty is not None:
        result = result.where(generated == 0, result - frequency_penalty[:, None] * generated)
    if presence_penalty is not None:
        result = result.where(generated == 0, result - presence_penalty[:, None])
    logits.copy_(result.where(counts(held) > 0, logits))
