"""One rank's share of a linear layer under tensor parallelism."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._checkpoints.checkpoint import Checkpoint
from ..._checkpoints.methods.base import Plain
from ..._nn.linear import Linear
from ..._nn.plain import by_name
from ..._nn.quantize import DEFAULT_BIT, choose_format
from ..._runtime import rules
from .cutting import columns_of, take_channels, take_rows


def rows_of_rank(stored: Sequence[int], own: Sequence[int], rank: int, ranks: int) -> list[int]:
    """Returns the rows that one rank holds of a layer that joins several matrices.

    Matrix i has `stored[i]` rows, and each rank holds `own[i]` of them. If a matrix has too few
    rows for that, as with few KV heads, several ranks hold the same ones.
    """
    rows: list[int] = []
    part_start = 0
    for stored_rows, own_rows in zip(stored, own, strict=True):
        share = rank * (stored_rows // own_rows) // ranks
        rows += range(part_start + share * own_rows, part_start + (share + 1) * own_rows)
        part_start += stored_rows
    return rows


def _take_columns(
    plain: Plain, format: str, order: Tensor | None, columns: range
) -> tuple[Plain, Tensor | None]:
    """Returns the weights for the rank's `columns`, and the `inputs` for their `Piece`.

    Channels can be dropped only in whole runs of the format's `group_multiple`, so the rank keeps
    every run that contains one of its channels.
    """

    def is_own(channels: Tensor) -> Tensor:
        return (channels >= columns.start) & (channels < columns.stop)

    channels = torch.arange(columns_of(plain, format), device=plain["qweight"].device)
    if order is not None:
        # GPTQ's `desc_act` scatters the rank's channels over the groups. Move them to the front of
        # each group, so that fewer runs are kept.
        by_group = order.long().view(plain["scales"].shape[1], -1)
        own_first = (~is_own(by_group)).int().argsort(stable=True)
        channels = by_group.gather(1, own_first).flatten()
    multiple = rules.group_multiple(format)
    is_kept = is_own(channels).view(-1, multiple).any(1).repeat_interleave(multiple)
    places, kept = is_kept.nonzero()[:, 0], channels[is_kept]
    inputs = None
    if kept.tolist() != list(columns):
        inputs = torch.where(is_own(kept), kept - columns.start, len(columns))
    return take_channels(plain, format, places, kept), inputs


class Piece(torch.nn.Module):
    """One `Linear`, which holds one or more of a layer's matrices.

    `inputs` is None if the weights' channels are exactly the rank's own, in order. Otherwise it
    gives the column of x for each channel. Other ranks' channels read a column of zeros that is
    appended to x.
    """

    inputs: Tensor | None

    def __init__(self, linear: Linear, inputs: Tensor | None) -> None:
        super().__init__()
        self.linear = linear
        self.register_buffer("inputs", inputs, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.inputs is not None:
            x = torch.nn.functional.pad(x, (0, 1)).index_select(-1, self.inputs)
        return self.linear.forward(x)


def _read_piece(
    checkpoint: Checkpoint, names: Sequence[str], rows: list[int], columns: range, **keywords: Any
) -> Piece:
    stored = checkpoint.linear(*names, bit=None)
    format = choose_format(stored.get("bit", DEFAULT_BIT), stored.get("format"))
    plain = {k: t for k, t in by_name(stored["weights"], format).items() if t is not None}
    order, inputs = stored.get("order"), None
    if rows != list(range(len(plain["qweight"]))):
        plain = take_rows(plain, format, torch.tensor(rows, device=checkpoint.device))
    if len(columns) != columns_of(plain, format):
        plain, inputs = _take_columns(plain, format, order, columns)
        order = None
    linear = Linear(plain, order=order, format=format, dtype=checkpoint.dtype, **keywords)
    return Piece(linear, inputs)


class LinearShare(torch.nn.Module):
    """The given `rows` and `columns` of the matrices `names`, stacked by rows, without a bias.

    If the matrices' formats do not allow joining them, each gets its own `Piece`. `keywords` are
    passed to `Linear`.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        names: Sequence[str],
        rows: Sequence[int],
        columns: range,
        **keywords: Any,
    ) -> None:
        super().__init__()
        self.pieces = torch.nn.ModuleList()
        start = 0
        for joined in [names] if checkpoint.can_join(*names) else [[name] for name in names]:
            stop = start + sum(checkpoint.matrices[name][0] for name in joined)
            own = [row - start for row in rows if start <= row < stop]
            self.pieces.append(_read_piece(checkpoint, joined, own, columns, **keywords))
            start = stop

    def forward(self, x: Tensor) -> Tensor:
        outputs: list[Tensor] = [piece(x) for piece in self.pieces]
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs, -1)
