"""Quantised weights for a drawn call."""

import re
from typing import Any

import torch
from torch import Tensor

from .._references.common.formats import Layout, quantize
from .._references.common.packed import PANEL_WIDTH
from .expressions import Expression, Values
from .solver import LAYOUT_CHOICES, Spec


def layout_fields(spec: Spec, name: str, values: Values) -> list[Any]:
    """An operator with `runs_as` takes no layout, so its op.yaml says what the fields would be."""
    if spec.runs_as:
        return [Expression.of(spec.runs_as.fields[name][field])(values) for field in LAYOUT_CHOICES]
    return [values[f"{name}.{field}"] for field in LAYOUT_CHOICES]


def rows_of(spec: Spec, name: str, values: Values) -> int:
    """How many rows of weights a packed tensor holds.

    That is `N` if op.yaml counts its panels as `ceil_div(N, 64)`. Otherwise every panel is full.
    """
    (tensor,) = (t for t in spec.tensors if t.name == name)
    panels = tensor.shape.split(", ")[1]
    rules = [rule for t in spec.tensors for rule in t.rules if rule.endswith(panels)]
    found = re.search(rf"ceil_div\((\w+), {PANEL_WIDTH}\)", " ".join([tensor.shape, *rules]))
    return int(values[found[1]] if found else PANEL_WIDTH * values[f"{name}.shape"][1])


def random_weights(
    shape: tuple[int, int, int], layout: Layout, generator: torch.Generator
) -> dict[str, Tensor]:
    """`[E, N, K]` weights that keep a product near 1, as the tensors that `pack_weights` takes."""
    floats = torch.randn(shape, generator=generator) * shape[2] ** -0.5
    experts = [quantize(layout.format, each, layout.group_size, layout.dtype) for each in floats]
    return {name: torch.stack([expert[name] for expert in experts]) for name in experts[0]}
