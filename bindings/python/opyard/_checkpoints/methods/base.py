"""What the quantisation methods share."""

import re
import warnings
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from ..._nn.quantize import check_scheme
from ..._references.common.wna16 import unpack
from ..._runtime.errors import ArgumentError, UnsupportedError, speaking_as
from ..tensors import INTEGERS, Shape, TensorFiles

Settings = dict[str, Any]
WHOLE_ROW = -1  # as a group size
WORD_BITS = 32


class Scheme(NamedTuple):
    """How one matrix is quantised."""

    bit: int
    group_size: int
    symmetric: bool
    reordered: bool = False  # a group is not a run of neighbouring channels

    @property
    def middle(self) -> int:
        """The zero point of symmetric levels."""
        return 1 << (self.bit - 1)

    def channels_per_group(self, columns: int) -> int:
        return columns if self.group_size == WHOLE_ROW else self.group_size

    def groups(self, columns: int) -> int:
        return -(-columns // self.channels_per_group(columns))

    def words(self, values: int) -> int:
        return -(-values * self.bit // WORD_BITS)


class Quantized(NamedTuple):
    """One matrix of N rows and K columns, in G groups."""

    codes: Tensor  # uint8 [N, K * bit / 8]
    scales: Tensor  # [N, G]
    zeros: Tensor | None  # uint8 [N, G], or None if the levels are symmetric


class Matrix(NamedTuple):
    """Where a checkpoint keeps the tensors of one weight matrix."""

    files: TensorFiles
    name: str
    rows: int
    columns: int
    device: torch.device
    # If each tensor holds all the experts of a block: how many they are, and which this is.
    stack: tuple[int, int] | None = None

    def tensor_name(self, part: str) -> str:
        return tensor_name(self.files, self.name, part)

    def has(self, part: str) -> bool:
        return self.tensor_name(part) in self.files.shapes

    def read(self, part: str, dtypes: Sequence[str], *shape: int) -> Tensor:
        name = self.tensor_name(part)
        if self.stack is None:
            return self.files.read(name, shape, dtypes).to(self.device)
        experts, expert = self.stack
        return self.files.read(name, (experts, *shape), dtypes, expert).to(self.device)

    def read_group_index(self, part: str, required: bool) -> Tensor | None:
        if required or self.has(part):
            return self.read(part, INTEGERS, self.columns)
        return None


class Method(Protocol):
    """A way to quantise matrices and store them, such as AWQ."""

    marker: str  # the tensor whose presence shows that a matrix is stored in this way

    def scheme(self, name: str) -> Scheme: ...

    def shape(self, files: TensorFiles, name: str) -> tuple[int, int]:
        """The rows and columns of a matrix, going by its tensors."""

    def read(self, matrix: Matrix, scheme: Scheme) -> Quantized: ...

    def group_index(self, matrix: Matrix, scheme: Scheme) -> Tensor | None:
        """The group of each input channel, if the checkpoint lists them."""


def tensor_name(files: TensorFiles, matrix: str, part: str) -> str:
    if part == "weight" and matrix in files.shapes:  # transformers' stacks of experts
        return matrix
    return f"{matrix}.{part}"


def last_two_axes(files: TensorFiles, name: str) -> tuple[int, int]:
    shape: Shape = files.shape(name)
    if len(shape) < 2 or 0 in shape:
        raise ArgumentError(f"{name} has shape {list(shape)}, which is not that of a matrix")
    return shape[-2], shape[-1]


def one_of(settings: Settings, key: str, known: Collection[object], default: object = None) -> Any:
    value = settings.get(key, default)
    if isinstance(value, str):
        value = value.lower()
    # Types count, because 1 == True and 4.0 == 4.
    if not any(value == option and type(value) is type(option) for option in known):
        wanted = " or ".join(map(repr, known))
        raise UnsupportedError(f"quantisation setting {key} is {value!r}, but must be {wanted}")
    return value


def require_unset(settings: Settings, *keys: str) -> None:
    for key in keys:
        if value := settings.get(key):
            raise UnsupportedError(f"quantisation setting {key} is {value!r}, but must be unset")


def checked_scheme(bit: int, group_size: Any, symmetric: bool, reordered: bool = False) -> Scheme:
    with speaking_as("quantisation settings"):
        check_scheme(bit, group_size)
    return Scheme(bit, group_size, symmetric, reordered and group_size != WHOLE_ROW)


def matches(pattern: str, name: str) -> bool:
    try:
        return re.match(pattern, name) is not None
    except re.error as error:
        raise ArgumentError(f"quantisation pattern {pattern!r}: {error}") from None


def as_bytes(words: Tensor) -> Tensor:
    # A clone, since contiguous() leaves the stride of an axis of size 1 as it is.
    return words.clone(memory_format=torch.contiguous_format).view(torch.uint8)


def unpack_zeros(words: Tensor, bit: int, rows: int) -> Tensor:
    """[N, G] from [G, words], whose last word may be padded."""
    return unpack(as_bytes(words), bit)[:, :rows].T


def warn_of_zero_points(setting: str) -> None:
    warnings.warn(
        f"the quantisation setting {setting} is true, but the stored zero points are not "
        "symmetric; using the stored ones",
        stacklevel=1,
    )
