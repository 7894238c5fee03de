"""The tensors of a model's files, read one at a time."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from .._runtime.errors import ArgumentError
from .files import reading, refuse_lfs_pointer

Shape = tuple[int, ...]
# As safetensors names them.
FLOATS = "BF16", "F16", "F32"
WORDS = ("I32",)
INTEGERS = "I32", "I64"


def require_shape(name: str, found: Sequence[int], expected: Sequence[int]) -> None:
    if list(found) != list(expected):
        raise ArgumentError(
            f"{name} has shape {list(found)}, but the settings imply {list(expected)}"
        )


def _extremes(tensor: Tensor) -> list[float]:
    """The minimum and the maximum, which reveal a NaN or an infinity with no temporary tensor."""
    return [float(value) for value in tensor.aminmax()] if tensor.numel() else []


def check_values(name: str, tensor: Tensor) -> None:
    extremes = _extremes(tensor)
    if not all(map(math.isfinite, extremes)):
        raise ArgumentError(f"{name} holds values that are not finite")
    if tensor.ndim > 1 and extremes == [0, 0]:
        # A download that stopped leaves zeros, but so can pruning, so this is no error.
        warnings.warn("the checkpoint has a matrix of zeros; is a file damaged?", stacklevel=1)


def cast_checked(name: str, tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Casts floats, and refuses those that are not finite, as stored or after the cast."""
    check_values(name, tensor)
    if tensor.dtype == dtype:
        return tensor
    result = tensor.to(dtype)
    if not all(map(math.isfinite, _extremes(result))):
        raise ArgumentError(f"{name} holds values that are too large for {dtype}")
    return result


class TensorFiles(ABC):
    """Remembers what was read, so that a tensor with no place in the model can be refused."""

    def __init__(self) -> None:
        self.shapes: dict[str, Shape] = {}
        self.dtypes: dict[str, str] = {}
        self.unread: set[str] = set()

    def _add(self, name: str, shape: Sequence[int], dtype: str) -> None:
        self.shapes[name], self.dtypes[name] = tuple(shape), dtype
        self.unread.add(name)

    @abstractmethod
    def _load(self, name: str, row: int | None) -> Tensor:
        """What `read` returns, once its checks have passed."""

    def shape(self, name: str) -> Shape:
        if name not in self.shapes:
            raise ArgumentError(f"the checkpoint lacks {name}")
        return self.shapes[name]

    def read(
        self, name: str, shape: Sequence[int], dtypes: Sequence[str], row: int | None = None
    ) -> Tensor:
        """The tensor, or one `row` of its first axis, on the CPU."""
        self._check_and_mark(name, shape, dtypes)
        return self._load(name, row)

    def borrow(self, name: str, shape: Sequence[int], dtypes: Sequence[str]) -> Tensor:
        """As `read`, but the tensor may be a view of its file, so it must not be kept."""
        self._check_and_mark(name, shape, dtypes)
        return self._map(name)

    def _map(self, name: str) -> Tensor:
        return self._load(name, None)

    def _check_and_mark(self, name: str, shape: Sequence[int], dtypes: Sequence[str]) -> None:
        require_shape(name, self.shape(name), shape)
        if self.dtypes[name] not in dtypes:
            raise ArgumentError(f"{name} is {self.dtypes[name]}, not {' or '.join(dtypes)}")
        self.unread.discard(name)


class SafetensorsFiles(TensorFiles):
    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__()
        self._paths: dict[str, Path] = {}
        self._files: dict[Path, Any] = {}
        for path in paths:
            self._open(path)

    def _open(self, path: Path) -> None:
        with reading(path):
            refuse_lfs_pointer(path)
            # Pages of a mapped file would count as our memory until it is closed.
            file = self._files[path] = safe_open(path, "pt", backend="pread")
            for name in file.keys():  # noqa: SIM118 (it is no dict)
                if name in self._paths:
                    raise ArgumentError(f"{name} is in both {self._paths[name]} and {path}")
                header = file.get_slice(name)
                self._paths[name] = path
                self._add(name, header.get_shape(), header.get_dtype())

    def _load(self, name: str, row: int | None) -> Tensor:
        if row is not None:  # pread would read every row
            return self._map(name)[row]
        # safetensors would follow torch's default device.
        with reading(f"{name} from {self._paths[name]}"), torch.device("cpu"):
            tensor: Tensor = self._files[self._paths[name]].get_tensor(name)
        return tensor

    def _map(self, name: str) -> Tensor:
        path = self._paths[name]
        with reading(f"{name} from {path}"), torch.device("cpu"), safe_open(path, "pt") as mapped:
            tensor: Tensor = mapped.get_tensor(name)
        return tensor
