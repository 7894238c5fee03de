"""Turns a GGUF tensor's bytes into the plain tensors of a format."""

from typing import Any

import torch
from torch import Tensor

from ... import functional
from ..._references.common.gguf_blocks import FORMATS
from ..._runtime.catalog import operators
from ..methods.base import Plain
from .types import Type

# So many weights at a time, so that the temporary tensors of a large matrix stay small.
CHUNK = 2**22
# The commonest types have a kernel. Each gives these tensors after `qweight` and `scales`.
KERNEL_OUTPUTS = {
    "Q4_0": [],
    "Q4_K": ["minimums", "subscales", "subminimums"],
    "Q6_K": ["subscales"],
}


def format_of(stored: Type) -> str:
    return FORMATS[stored.name][0]


def has_a_kernel(stored: Type, device: torch.device) -> bool:
    """It gives the bits of its reference, many times as fast. A pruned build need not have it."""
    is_built = "split_gguf_blocks" in operators()
    return is_built and device.type == "cpu" and stored.name in KERNEL_OUTPUTS


def stack_to_plain(stored: Type, stack: Tensor) -> Plain:
    """The plain tensors of `[E, N, bytes]`, if the type has a kernel."""
    extras = KERNEL_OUTPUTS[stored.name]
    keywords: Any = {"kind": stored.name.lower()} | {f"return_{name}": True for name in extras}
    tensors = functional.split_gguf_blocks(stack.unflatten(2, (-1, stored.size)), **keywords)
    names = "qweight", "scales", *extras
    return {name: tensor.flatten(2) for name, tensor in zip(names, tensors, strict=True)}


def to_plain(stored: Type, rows: Tensor) -> Plain:
    """The plain tensors of a matrix, from `[N, bytes]`."""
    if has_a_kernel(stored, rows.device):
        return {name: stack[0] for name, stack in stack_to_plain(stored, rows[None]).items()}
    _, rearrange = FORMATS[stored.name]
    blocks = rows.view(len(rows), -1, stored.size)
    step = max(1, CHUNK // (blocks.shape[1] * stored.weights))
    plain: Plain = {}
    for start in range(0, len(rows), step):
        for name, part in rearrange(blocks[start : start + step]).items():
            if name not in plain:
                plain[name] = part.new_empty(len(rows), *part.shape[1:])
            plain[name][start : start + step] = part
    return {name: tensor.flatten(1) for name, tensor in plain.items()}
