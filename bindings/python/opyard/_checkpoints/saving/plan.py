"""Chooses which weights to round, and how."""

import math
from typing import NamedTuple

from ..._nn.quantize import WHOLE_ROW
from ..._runtime.errors import ArgumentError, UnsupportedError
from ..checkpoint import Checkpoint
from ..join import COLUMN_MULTIPLE
from ..methods.base import Scheme
from ..methods.rounding import fitting_group_size
from ..mix import LayerKind, mixed_scheme
from ..roles import roles
from .contents import Contents

MLP_NAMES = {"mlp", "feed_forward", "ffn"}
# The runner takes this matrix of latent attention apart, and so leaves it unrounded.
LATENT_UP = ".kv_b_proj"


class PlanOptions(NamedTuple):
    """The command's options."""

    bit: int
    group_size: int | None
    all_layers: bool
    mixed: bool


class Plan(NamedTuple):
    blocks: dict[str, tuple[Scheme, Scheme]]  # for gate and up, and for down
    matrices: dict[str, Scheme]


def make_plan(checkpoint: Checkpoint, options: PlanOptions, contents: Contents) -> Plan:
    if options.mixed:
        plan = _mixed_plan(checkpoint, options, contents)
    else:
        plan = _uniform_plan(checkpoint, options, contents)
    if not plan.blocks and not plan.matrices:
        raise UnsupportedError("MODEL: has no experts or linear layers that can be rounded")
    return plan


def _uniform_plan(checkpoint: Checkpoint, options: PlanOptions, contents: Contents) -> Plan:
    """One symmetric scheme throughout, since that is all that transformers reads for experts."""
    names = []
    if options.all_layers or not checkpoint.blocks:
        # The head and the routers are sensitive to rounding, and other readers expect floats.
        for name, role in roles(checkpoint).items():
            _, columns = checkpoint.matrices[name]
            if role == "linear" and name in contents.linear and columns % COLUMN_MULTIPLE == 0:
                names.append(name)
    layers = [*checkpoint.blocks, *names]
    _require_fit(checkpoint, layers, options.group_size)
    size = options.group_size or _common_group_size(checkpoint, layers)
    scheme = Scheme(options.bit, size, symmetric=True)
    return Plan(dict.fromkeys(checkpoint.blocks, (scheme, scheme)), dict.fromkeys(names, scheme))


def _mixed_plan(checkpoint: Checkpoint, options: PlanOptions, contents: Contents) -> Plan:
    """What the runner makes of an unquantised checkpoint."""

    def scheme(kind: LayerKind, columns: int) -> Scheme | None:
        return mixed_scheme(kind, columns, options.bit, options.group_size)

    plan, mlps = Plan({}, {}), []
    _require_fit(checkpoint, list(checkpoint.blocks), options.group_size)
    for name, block in checkpoint.blocks.items():
        gate_up, down = scheme("mlp", block.hidden_size), scheme("mlp", block.intermediate_size)
        assert gate_up and down  # the sizes were checked above
        plan.blocks[name] = gate_up, down
    # An embedding is among the linear layers' matrices only if the head is tied to it.
    for name, role in roles(checkpoint).items():
        if name not in contents.linear or role == "router" or name.endswith(LATENT_UP):
            continue
        _, columns = checkpoint.matrices[name]
        is_mlp = not checkpoint.blocks and not MLP_NAMES.isdisjoint(name.split("."))
        if found := scheme("mlp" if is_mlp else "other", columns):
            plan.matrices[name] = found
            if is_mlp:
                mlps.append(name)
    _require_fit(checkpoint, mlps, options.group_size)
    return plan


def _input_sizes(checkpoint: Checkpoint, name: str) -> list[int]:
    if name in checkpoint.blocks:
        block = checkpoint.blocks[name]
        return [block.hidden_size, block.intermediate_size]
    _, columns = checkpoint.matrices[name]
    return [columns]


def _common_group_size(checkpoint: Checkpoint, layers: list[str]) -> int:
    sizes = (columns for name in layers for columns in _input_sizes(checkpoint, name))
    return fitting_group_size(math.gcd(*sizes))


def _require_fit(checkpoint: Checkpoint, layers: list[str], group_size: int | None) -> None:
    """Refuses a layer that cannot be rounded, before any work is done."""
    for name in layers:
        for columns in _input_sizes(checkpoint, name):
            if columns % COLUMN_MULTIPLE:
                raise UnsupportedError(
                    f"MODEL: {name} has {columns} inputs, which is no multiple of {COLUMN_MULTIPLE}"
                )
            if group_size is not None and group_size != WHOLE_ROW and columns % group_size:
                raise ArgumentError(
                    f"--group-size: must be one that divides the {columns} inputs of {name}, but "
                    f"is {group_size}; {_common_group_size(checkpoint, layers)} fits every layer"
                )
