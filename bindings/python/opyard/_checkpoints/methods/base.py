"""What the quantisation methods share."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..._nn.quantize import WHOLE_ROW
from ..._references.common.wna16 import unpack
from ..._runtime.errors import ArgumentError, UnsupportedError
from ..tensors import INTEGERS, Shape, TensorFiles

Plain = dict[str, Tensor]  # the plain tensors of a format, by name
WORD_BITS = 32


class Scheme(NamedTuple):
    """How one matrix is quantised to integers."""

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
    interleaved: bool = False  # the gate's rows alternate with the up projection's
    transposed: bool = False  # its floats are stored as [K, N]

    def tensor_name(self, part: str) -> str:
        return tensor_name(self.files, self.name, part)

    def has(self, part: str) -> bool:
        return self.tensor_name(part) in self.files.shapes

    def read(self, part: str, dtypes: Sequence[str], *shape: int) -> Tensor:
        if self.transposed and part == "weight":
            tensor = self._read_as_stored(part, dtypes, shape[::-1]).T.contiguous()
        else:
            tensor = self._read_as_stored(part, dtypes, shape)
        if self.interleaved:
            return torch.cat([tensor[0::2], tensor[1::2]])
        return tensor

    def _read_as_stored(self, part: str, dtypes: Sequence[str], shape: Shape) -> Tensor:
        name = self.tensor_name(part)
        if self.stack is None:
            return self.files.read(name, shape, dtypes).to(self.device)
        experts, expert = self.stack
        return self.files.read(name, (experts, *shape), dtypes, expert).to(self.device)

    def read_group_index(self, part: str, required: bool) -> Tensor | None:
        if required or self.has(part):
            return self.read(part, INTEGERS, self.columns)
        return None


def is_whole_stack(matrices: Sequence[Matrix]) -> bool:
    """Whether these are all the experts of one stored tensor, as it is laid out."""
    experts, first = len(matrices), matrices[0]
    places = [(matrix.name, matrix.stack) for matrix in matrices]
    is_whole = places == [(first.name, (experts, expert)) for expert in range(experts)]
    return is_whole and not (first.interleaved or first.transposed)


class Encoding(ABC):
    """How a matrix is stored, in a format other than int4 and int8.

    Matrices whose encodings are equal take no more room joined than apart.
    """

    @property
    @abstractmethod
    def format(self) -> str: ...

    def shape(self, files: TensorFiles, name: str) -> tuple[int, int]:
        """The rows and columns of a matrix, going by its tensors."""
        return last_two_axes(files, tensor_name(files, name, "weight"))

    @abstractmethod
    def read(self, matrix: Matrix) -> Plain:
        """The format's plain tensors, each with a row for each of the matrix's."""

    def read_stacks(self, parts: Sequence[Matrix], experts: int) -> Plain | None:
        """As `read`, for all the experts at once, or None. `parts` are the first expert's."""
        return None


class Method(ABC):
    """A way to quantise a checkpoint's matrices and store them, such as AWQ."""

    # The tensor that holds the codes of a matrix in place of `weight`, if there is one.
    marker: str | None = None

    @abstractmethod
    def encoding(self, files: TensorFiles, name: str) -> "Encoding | IntegerMethod | None":
        """What reads a matrix, or None if it is stored unquantised."""

    def widen(self, matrix: Matrix) -> tuple[str, Plain] | None:
        """The same weights in one format that holds all of this method's, if there is one."""
        return None


class IntegerMethod(Method):
    """A method whose matrices are int4 or int8. It reads them itself."""

    def encoding(self, files: TensorFiles, name: str) -> "Encoding | IntegerMethod | None":
        return self if f"{name}.{self.marker}" in files.shapes else None

    @abstractmethod
    def scheme(self, name: str) -> Scheme: ...

    @abstractmethod
    def shape(self, files: TensorFiles, name: str) -> tuple[int, int]:
        """The rows and columns of a matrix, going by its tensors."""

    @abstractmethod
    def read(self, matrix: Matrix, scheme: Scheme) -> Quantized: ...

    def group_index(self, matrix: Matrix, scheme: Scheme) -> Tensor | None:
        """The group of each input channel, if the checkpoint lists them."""
        return None


def tensor_name(files: TensorFiles, matrix: str, part: str) -> str:
    # A stack of experts is a parameter, not a module, so it is `x` and `x_bias`, not `x.weight`.
    if part == "weight" and matrix in files.shapes:
        return matrix
    if f"{matrix}_{part}" in files.shapes:
        return f"{matrix}_{part}"
    return f"{matrix}.{part}"


def last_two_axes(files: TensorFiles, name: str) -> tuple[int, int]:
    shape: Shape = files.shape(name)
    if len(shape) < 2 or 0 in shape:
        raise ArgumentError(f"{name} has shape {list(shape)}, which is not that of a matrix")
    return shape[-2], shape[-1]


def require_column_multiple(matrix: Matrix, multiple: int) -> None:
    if matrix.columns % multiple:
        raise UnsupportedError(
            f"{matrix.name} has {matrix.columns} inputs, which is no multiple of {multiple}"
        )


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
