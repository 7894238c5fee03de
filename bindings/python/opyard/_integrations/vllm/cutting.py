"""Selects rows or input channels from a matrix's plain tensors, without requantising."""

import math

import torch
from torch import Tensor

from ..._checkpoints.methods.base import Plain
from ..._references.common.wna16 import pack, unpack
from ..._runtime import rules

STEP_TENSORS = "subscales", "subminimums"  # these have one value per `group_multiple` channels


def columns_of(plain: Plain, format: str) -> int:
    return plain["qweight"].shape[-1] * 8 // rules.bits_of(format)


def take_rows(plain: Plain, format: str, rows: Tensor) -> Plain:
    taken = {name: tensor[rows] for name, tensor in plain.items() if name != "qzeros"}
    if "qzeros" in plain:  # only the zero points are packed along the rows
        bit = rules.bits_of(format)
        taken["qzeros"] = pack(unpack(plain["qzeros"].T, bit)[:, rows], bit).T
    return taken


def take_channels(plain: Plain, format: str, places: Tensor, channels: Tensor) -> Plain:
    """Returns the plain tensors of a matrix that has only the given `channels`.

    `places` gives each channel's position once the matrix's channels are sorted by group. It must
    be increasing, and consist of whole runs of the format's `group_multiple`.

    If the selection leaves groups of different sizes, they are split into smaller ones of equal
    size, each with a copy of its scale and zero point.
    """
    bit, multiple = rules.bits_of(format), rules.group_multiple(format)
    groups = places // (columns_of(plain, format) // plain["scales"].shape[1])
    group_size = math.gcd(*torch.bincount(groups).tolist())
    taken = {}
    for name, tensor in plain.items():
        if name == "qweight":
            taken[name] = pack(unpack(tensor, bit)[:, channels], bit)
        elif name in STEP_TENSORS:
            taken[name] = tensor[:, places[::multiple] // multiple]
        else:
            taken[name] = tensor[:, groups[::group_size]]
    return taken
