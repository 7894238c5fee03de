"""What the attention operators' references share."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from .maths import widen


@dataclass
class Keys:
    """One sequence's keys and values, each `[count, Hk, width]`."""

    key: Tensor
    value: Tensor
    positions: Tensor  # of each key in the sequence, which has gaps where a page is missing
    length: int


@dataclass
class Scoring:
    scale: float | None
    causal: bool = True
    window: int = 0
    softcap: float = 0.0
    sinks: Tensor | None = None


def spans(offsets: Tensor, rows: int) -> list[slice]:
    """Each sequence's rows. An offset is clamped to the tensor, and to no less than the last."""
    rising = offsets.clamp(0, rows).cummax(0).values.tolist()
    return [slice(start, end) for start, end in pairwise(rising)]


def paged_keys(
    key_cache: Tensor, value_cache: Tensor, block_table: Tensor, seq_lens: Tensor
) -> Iterator[Keys]:
    pages, page_size = key_cache.shape[:2]
    for table, length in zip(block_table, seq_lens.clamp(min=0).tolist(), strict=True):
        positions = torch.arange(min(length, len(table) * page_size), device=table.device)
        page = table[positions // page_size].long()
        exists = (page >= 0) & (page < pages)
        where = page[exists], positions[exists] % page_size
        yield Keys(key_cache[where], value_cache[where], positions[exists], length)


def _attend_sequence(query: Tensor, keys: Keys, scoring: Scoring) -> tuple[Tensor, Tensor]:
    count, heads, width = query.shape
    query_positions = torch.arange(keys.length - count, keys.length, device=query.device)
    distance = query_positions[:, None] - keys.positions
    visible = torch.ones_like(distance, dtype=torch.bool)
    if scoring.causal:
        visible &= distance >= 0
    if scoring.window:
        visible &= distance < scoring.window
    seen = visible.any(0)
    key, value = widen(keys.key[seen]), widen(keys.value[seen])

    kv_heads = key.shape[1]
    grouped = widen(query).unflatten(1, (kv_heads, heads // kv_heads))
    scale = width**-0.5 if scoring.scale is None else scoring.scale
    scores = torch.einsum("qhgd,khd->hgqk", grouped, key) * scale
    if scoring.softcap:
        scores = scoring.softcap * (scores / scoring.softcap).tanh()
    scores = scores.where(visible[:, seen], -torch.inf)

    sinks = scores.new_full((*scores.shape[:-1], 1), -torch.inf)
    if scoring.sinks is not None:
        sinks[:] = scoring.sinks.view(*scores.shape[:2], 1, 1)
    scores = torch.cat([scores, sinks], -1)
    lse = scores.logsumexp(-1)
    probabilities = scores.softmax(-1)[..., :-1].where(lse[..., None] != -torch.inf, 0)
    out = torch.einsum("hgqk,khd->qhgd", probabilities, value)
    return out.flatten(1, 2), lse.flatten(0, 1)


def attend(
    query: Tensor,
    cu_seqlens_q: Tensor,
    sequences: Iterator[Keys],
    scoring: Scoring,
    out: Tensor,
    lse: Tensor | None,
) -> None:
    out.zero_()
    if lse is not None:
        lse.fill_(-torch.inf)
    for rows, keys in zip(spans(cu_seqlens_q, len(query)), sequences, strict=True):
        out[rows], sequence_lse = _attend_sequence(query[rows], keys, scoring)
        if lse is not None:
            lse[:, rows] = sequence_lse
