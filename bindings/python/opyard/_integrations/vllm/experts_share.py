"""One rank's share of every expert under tensor parallelism.

The channels between an expert's two projections never leave the rank, so we may divide them among
the ranks in any way. We sort them by the down projection's groups, and give each rank a contiguous
range. Shares may differ in size, and need no padding.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from ..._checkpoints.methods.base import Plain
from ..._nn.plain import by_name
from ..._runtime.errors import UnsupportedError
from ..._runtime.rules import integer_format
from .cutting import columns_of, take_channels, take_rows

CHANNEL_MULTIPLE = 32  # `quantized_experts` needs an expert's width to be a multiple of this


def _places_of_rank(width: int, rank: int, ranks: int) -> range:
    runs, left_over = divmod(width, CHANNEL_MULTIPLE)
    if runs < ranks or left_over:
        raise UnsupportedError(
            f"experts of width {width} cannot give each of {ranks} ranks a multiple of "
            f"{CHANNEL_MULTIPLE} channels; add --enable-expert-parallel"
        )
    first, last = runs * rank // ranks, runs * (rank + 1) // ranks
    return range(first * CHANNEL_MULTIPLE, last * CHANNEL_MULTIPLE)


def _each_expert(weights: Any, format: str) -> list[Plain]:
    stacks = {name: t for name, t in by_name(weights, format).items() if t is not None}
    return [{name: stacks[name][e] for name in stacks} for e in range(len(stacks["qweight"]))]


def _stacked(matrices: Iterable[Plain]) -> dict[str, Tensor]:
    matrices = list(matrices)
    return {name: torch.stack([plain[name] for plain in matrices]) for name in matrices[0]}


def experts_share(keywords: dict[str, Any], rank: int, ranks: int) -> dict[str, Any]:
    """Narrows the keyword arguments of `Experts` to one rank's share of the channels.

    The outputs of all the ranks add up to the output of the whole layer.
    """
    if ranks == 1:
        return keywords
    gate_up_format, down_format = keywords.get("format") or [integer_format(keywords["bit"])] * 2
    gate_up = _each_expert(keywords["gate_up"], gate_up_format)
    down = _each_expert(keywords["down"], down_format)
    width = columns_of(down[0], down_format)
    own = _places_of_rank(width, rank, ranks)
    places = torch.arange(own.start, own.stop, device=down[0]["qweight"].device)

    channels = places.expand(len(down), -1)
    if keywords.get("down_order") is not None:
        channels = keywords["down_order"][:, places].long()
    rows = torch.cat([channels, channels + width], 1)  # the gate's rows, then the up projection's

    share = keywords | {"down_order": None}
    share["gate_up"] = _stacked(
        take_rows(plain, gate_up_format, rows[expert]) for expert, plain in enumerate(gate_up)
    )
    share["down"] = _stacked(
        take_channels(plain, down_format, places, channels[expert])
        for expert, plain in enumerate(down)
    )
    if "gate_up_bias" in keywords:
        share["gate_up_bias"] = keywords["gate_up_bias"].gather(1, rows)
    if rank > 0:  # only rank 0 adds the bias, since the ranks' outputs are summed
        share.pop("down_bias", None)
    return share
