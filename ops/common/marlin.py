"""Marlin's layout, for the references."""

import torch
from torch import Tensor


def fields(words: Tensor, bits: int) -> Tensor:
    """Splits each int32 into a new last axis, from its low bits up."""
    return words[..., None] >> torch.arange(0, 32, bits, device=words.device) & (1 << bits) - 1


def evens_first(values: Tensor) -> Tensor:
    """A word keeps its even values in its low half, and the odd ones in its high half."""
    return torch.unflatten(values, -1, (values.shape[-1] // 2, 2)).mT.flatten(-2)


def in_order(word_fields: Tensor) -> Tensor:
    """Undoes `evens_first`."""
    return torch.unflatten(word_fields, -1, (2, word_fields.shape[-1] // 2)).mT.flatten(-2)


def tiled(q: Tensor, bits: int, is_a_8bit: bool) -> Tensor:
    """From values [K, N] to the fields of Marlin's words, [words, fields]."""
    (k, n), per_word = q.shape, 32 // bits
    words = k * n // per_word
    # Split k and n into tile, fragment and thread, then put each thread's values together.
    together = 0, 4, 7, 2, 5, 6, 1, 3
    if is_a_8bit:
        q = q.reshape(k // 32, 2, 4, 4, n // 32, 2, 2, 8).permute(together)
        return q.reshape(words, per_word // 4, 4).transpose(1, 2).flatten(1)
    q = q.reshape(k // 16, 2, 4, 2, n // 64, 4, 2, 8).permute(together)
    return evens_first(q.reshape(words, per_word))


def repack(q: Tensor, bits: int, is_a_8bit: bool, out: Tensor) -> None:
    shifts = torch.arange(0, 32, bits, device=q.device)
    out.copy_((tiled(q, bits, is_a_8bit) << shifts).sum(1).view(out.shape))
