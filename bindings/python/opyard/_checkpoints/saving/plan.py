"""Chooses which weights to round, and how."""

import math
from typing import NamedTuple

from ..._runtime.errors import ArgumentError, UnsupportedError
from ..checkpoint import Checkpoint
from ..join import COLUMN_MULTIPLE
from ..methods.base import WHOLE_ROW
from ..methods.rounding import fitting_group_size
from ..roles import roles
from ..weights import Rounded
from .contents import Contents


class Request(NamedTuple):
    """The command's options."""

    bit: int
    group_size: int | None
    all_layers: bool


# For each block of experts and each matrix that is rounded.
Plan = dict[str, Rounded]


def make_plan(checkpoint: Checkpoint, request: Request, contents: Contents) -> Plan:
    """One symmetric scheme throughout, since that is all that transformers reads for experts."""
    names = list(checkpoint.blocks)
    if request.all_layers or not checkpoint.blocks:
        # The head and the routers are sensitive to rounding, and other readers keep them whole.
        for name, role in roles(checkpoint).items():
            _, columns = checkpoint.matrices[name]
            if role == "linear" and name in contents.linear and columns % COLUMN_MULTIPLE == 0:
                names.append(name)
    if not names:
        raise UnsupportedError("MODEL: has no experts or linear layers to round")
    group_size = _common_group_size(checkpoint, names, request.group_size)
    return dict.fromkeys(names, Rounded(request.bit, group_size, symmetric=True))


def _input_sizes(checkpoint: Checkpoint, name: str) -> list[int]:
    if name in checkpoint.blocks:
        block = checkpoint.blocks[name]
        return [block.hidden_size, block.intermediate_size]
    _, columns = checkpoint.matrices[name]
    return [columns]


def _common_group_size(checkpoint: Checkpoint, names: list[str], wanted: int | None) -> int:
    """Refuses a size that does not fit now, and not when that layer is reached."""
    sizes = [(name, columns) for name in names for columns in _input_sizes(checkpoint, name)]
    fitting = fitting_group_size(math.gcd(*(columns for _, columns in sizes)))
    for name, columns in sizes:
        if columns % COLUMN_MULTIPLE:
            raise UnsupportedError(
                f"MODEL: {name} has {columns} inputs, which is no multiple of {COLUMN_MULTIPLE}"
            )
        if wanted is not None and wanted != WHOLE_ROW and columns % wanted:
            raise ArgumentError(
                f"--group-size: must be one that divides the {columns} inputs of {name}, but got "
                f"{wanted}; {fitting} fits every layer"
            )
    return wanted or fitting
