"""Finds the blocks of experts among a checkpoint's names, in each layout that tools write."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from .._runtime.errors import ArgumentError
from .methods import MARKERS
from .methods.mxfp4 import BLOCKS
from .tensors import TensorFiles

JOINED_STACKS = "experts.gate_up_proj", "experts.down_proj"
# An expert's matrices under its block: gate and up, apart or as one, and then down. `{}` is the
# expert's number; where there is none, each tensor holds all the experts.
LAYOUTS = (
    ("experts.{}.gate_proj", "experts.{}.up_proj", "experts.{}.down_proj"),
    ("experts.{}.w1", "experts.{}.w3", "experts.{}.w2"),
    ("experts.{}.gate_up_proj", "experts.{}.down_proj"),
    ("experts.gate_proj", "experts.up_proj", "experts.down_proj"),
    JOINED_STACKS,
    ("input_linear.{}.linear", "output_linear.{}.linear"),
    ("input_linear", "output_linear"),
)
WEIGHT_PARTS = "weight", *MARKERS


class Block(NamedTuple):
    """The routed experts of one layer."""

    experts: int
    hidden_size: int
    intermediate_size: int
    layout: tuple[str, ...]
    # As gpt-oss has them: the gate's rows alternate with up's, and floats are transposed.
    is_interleaved: bool = False

    @property
    def is_stacked(self) -> bool:
        return "{}" not in self.layout[0]

    def require_shape(self, block: str, shape: Sequence[int]) -> None:
        found = [self.experts, self.hidden_size, self.intermediate_size]
        if found != list(shape):
            raise ArgumentError(
                f"{block} has [experts, hidden size, intermediate size] of {found}, but the "
                f"settings imply {list(shape)}"
            )

    def matrix_names(self, block: str, experts: Iterable[int]) -> set[str]:
        return {f"{block}.{part.format(expert)}" for expert in experts for part in self.layout}


def matrix_name(tensor: str) -> str:
    """`a.b` for the tensor that holds its weights, such as `a.b.weight` or `a.b.qweight`."""
    if tensor.endswith(f"_proj{BLOCKS}"):
        return tensor.removesuffix(BLOCKS)
    owner, _, part = tensor.rpartition(".")
    return owner if part in WEIGHT_PARTS else tensor


def _count_experts(files: TensorFiles, first_part: str) -> dict[str, int]:
    """For each block that has this part of a layout, how many experts it holds."""
    part = re.escape(first_part).replace(r"\{\}", r"(?P<expert>\d+)")
    pattern = re.compile(rf"(?P<block>.+)\.{part}")
    counts: dict[str, int] = {}
    for tensor, shape in files.shapes.items():
        match = pattern.fullmatch(matrix_name(tensor))
        if match and "{}" in first_part:
            block = match["block"]
            counts[block] = max(counts.get(block, 0), int(match["expert"]) + 1)
        elif match and len(shape) >= 3:
            counts[match["block"]] = shape[0]
    return counts


def find_blocks(
    files: TensorFiles, shape_of: Callable[[str, bool], tuple[int, int]], model_type: object
) -> dict[str, Block]:
    """`shape_of` takes a matrix's name, and whether its floats would be stored transposed."""
    blocks = {}
    for layout in LAYOUTS:
        is_interleaved = layout == JOINED_STACKS and model_type == "gpt_oss"
        for block, experts in _count_experts(files, layout[0]).items():
            if "{}" in layout[0] and experts > len(files.shapes):
                raise ArgumentError(f"{block} has an expert {experts - 1}, but few before it")
            hidden, inner = shape_of(f"{block}.{layout[-1].format(0)}", is_interleaved)
            blocks[block] = Block(experts, hidden, inner, layout, is_interleaved)
    return {block: blocks[block] for block in sorted(blocks, key=in_numeric_order)}


def in_numeric_order(name: str) -> list[str]:
    """A key that sorts layer 2 before layer 10."""
    return [part.zfill(12) if part.isdecimal() else part for part in name.split(".")]
