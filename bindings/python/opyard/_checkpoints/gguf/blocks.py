"""Turns a GGUF tensor's bytes into the plain tensors of a format."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ... import _operators as ops
from ..._references.common.gguf_blocks import FORMATS
from ..._runtime.catalog import operators
from ..methods.base import Plain
from .types import Type

# So many weights at a time, so that the temporary tensors of a large matrix stay small.
CHUNK = 2**22
# The commonest types have a kernel. For each block it gives so many entries of each plain tensor.
KERNEL_OUTPUTS = {
    "Q4_0": {"qweight": 16, "scales": 1},
    "Q4_K": {"qweight": 128, "scales": 2, "minimums": 2, "subscales": 8, "subminimums": 8},
    "Q6_K": {"qweight": 256, "scales": 2, "subscales": 16},
}
DTYPES = {"scales": torch.float16, "minimums": torch.float16}


def format_of(stored: Type) -> str:
    return FORMATS[stored.name][0]


def has_a_kernel(stored: Type, device: torch.device) -> bool:
    """It gives the bits of its reference, many times as fast. A pruned build need not have it."""
    is_built = "split_gguf_blocks" in operators()
    return is_built and device.type == "cpu" and stored.name in KERNEL_OUTPUTS


def stacks_to_plain(stored: Type, stacks: Sequence[Tensor]) -> Plain:
    """The plain tensors of some `[E, N, bytes]`, joined by rows. The type must have a kernel."""
    experts, heights = len(stacks[0]), [stack.shape[1] for stack in stacks]
    shape = experts, sum(heights), stacks[0].shape[2] // stored.size
    plain = {
        name: stacks[0].new_empty(*shape, width, dtype=DTYPES.get(name, torch.uint8))
        for name, width in KERNEL_OUTPUTS[stored.name].items()
    }
    parts = zip(*(tensor.split_with_sizes(heights, 1) for tensor in plain.values()), strict=True)
    for stack, outputs in zip(stacks, parts, strict=True):
        keywords: Any = dict(zip(plain, outputs, strict=True), kind=stored.name.lower())
        ops.split_gguf_blocks(stack.unflatten(2, (-1, stored.size)), **keywords)
    return {name: tensor.flatten(2) for name, tensor in plain.items()}


def to_plain(stored: Type, rows: Tensor) -> Plain:
    """The plain tensors of a matrix, from `[N, bytes]`."""
    if has_a_kernel(stored, rows.device):
        return {name: stack[0] for name, stack in stacks_to_plain(stored, [rows[None]]).items()}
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
