"""A GGUF model, in one file or split into several."""

import mmap
import os
from pathlib import Path

import torch
from torch import Tensor

from ..._runtime.errors import ArgumentError, speaking_as
from ..files import reading
from .header import MAX_TENSORS, Header, StoredTensor, read_header
from .locate import locate, part_names
from .metadata import Metadata

FLOAT_DTYPES = {"F32": torch.float32, "F16": torch.float16, "BF16": torch.bfloat16}


class Container:
    """`path` is that of the first part, which alone has the model's keys."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        given = locate(source)
        header = read_header(given)
        paths = _paths_of_parts(given, header)
        self.path = paths[0]
        self.tensors: dict[str, StoredTensor] = {}
        for number, path in enumerate(paths):
            part = header if path == given else read_header(path)
            if number == 0:
                self.metadata = Metadata(part.values)
            with speaking_as(f"cannot read {path}"):
                if len(paths) > 1:
                    _check_part(part, number, len(paths))
                self._add(part.tensors)
        expected = self.metadata.get("split.tensors.count")
        if len(paths) > 1 and expected != len(self.tensors):
            raise ArgumentError(
                f"cannot read {self.path}: split.tensors.count is {expected!r:.100}, but its parts "
                f"hold {len(self.tensors)} tensors"
            )

    def _add(self, tensors: list[StoredTensor]) -> None:
        for tensor in tensors:
            if tensor.name in self.tensors:
                raise ArgumentError(f"the model has the tensor {tensor.name!r:.100} twice")
            self.tensors[tensor.name] = tensor
        if len(self.tensors) > MAX_TENSORS:
            raise ArgumentError(f"the parts pass the limit of {MAX_TENSORS:,} tensors")


def _paths_of_parts(path: Path, header: Header) -> list[Path]:
    with speaking_as(f"cannot read {path}"):
        count = Metadata(header.values).count("split.count")
        if count <= 1:  # merging the parts leaves a count of 0
            return [path]
        names = part_names(path.name)
        if len(names) != count:
            raise ArgumentError(
                f"it is one of {count} parts, so its name must end as in -00001-of-{count:05}.gguf"
            )
    return [path.with_name(name) for name in names]


def _check_part(part: Header, number: int, count: int) -> None:
    split = Metadata(part.values).section("split")
    for key, expected in ("no", number), ("count", count):
        if split.get(key) != expected:
            raise split.invalid(key, f"{expected} in a file of this name")


def read_weights(tensor: StoredTensor, start: int, count: int) -> Tensor:
    """`count` weights from `start` on, in one axis: floats, or the bytes of their blocks."""
    # Pages of a mapped file would count as our memory until it is closed.
    data = bytearray(tensor.size_of(count))
    with reading(f"{tensor.name} from {tensor.path}"), tensor.path.open("rb") as file:
        file.seek(tensor.offset + tensor.size_of(start))
        if file.readinto(data) != len(data):
            raise EOFError("the file was truncated after it was opened")
    return torch.frombuffer(data, dtype=FLOAT_DTYPES.get(tensor.type.name, torch.uint8))


def map_weights(tensor: StoredTensor) -> Tensor:
    """All of them, as `read_weights` gives them. The file stays mapped while the result lives."""
    start = tensor.offset - tensor.offset % mmap.ALLOCATIONGRANULARITY
    with reading(f"{tensor.name} from {tensor.path}"), tensor.path.open("rb") as file:
        data = mmap.mmap(file.fileno(), tensor.end - start, access=mmap.ACCESS_COPY, offset=start)
    dtype = FLOAT_DTYPES.get(tensor.type.name, torch.uint8)
    return torch.frombuffer(data, dtype=dtype, offset=tensor.offset - start)
