"""Finds a model's files, here or on the hub, and reads them."""

import glob
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import safe_open
from torch import Tensor

from .._runtime.errors import ArgumentError, Error

INDEX = "model.safetensors.index.json"
# In order of preference. AutoGPTQ names its files after their settings.
WEIGHTS = "model.safetensors", INDEX, "gptq_model*.index.json", "gptq_model*.safetensors"
FLOATS, WORDS, INTEGERS = ("BF16", "F16", "F32"), ("I32",), ("I32", "I64")
LFS_POINTER = b"version https://git-lfs"


@contextmanager
def reading(what: object) -> Iterator[None]:
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:  # the libraries that read these files raise many kinds
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ArgumentError(f"cannot read {what}: {cause}") from error


def fetch(name_or_folder: str | os.PathLike[str], *patterns: str) -> Path:
    """The folder that holds these files, downloaded first if the model is on the hub."""
    if os.path.isdir(name_or_folder):
        return Path(name_or_folder)
    from huggingface_hub import snapshot_download  # slow to import

    with reading(f"{str(name_or_folder)!r}, which is not a folder here, from the hub"):
        return Path(snapshot_download(str(name_or_folder), allow_patterns=list(patterns)))


def refuse_lfs_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(len(LFS_POINTER)) == LFS_POINTER:
            raise ArgumentError(f"{path} is only a Git LFS pointer; run `git lfs pull` there")


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        refuse_lfs_pointer(path)
        document = json.loads(path.read_bytes())
    if not isinstance(document, dict):
        raise ArgumentError(f"cannot read {path}: expected a JSON object")
    return document


def _shard_names(index: Path) -> list[str]:
    with reading(index):
        names = sorted(set(read_json(index)["weight_map"].values()))
        for name in names:
            if Path(name).is_absolute() or ".." in Path(name).parts:
                raise ArgumentError(f"{index} names {name}, which is outside its folder")
    return names


def weight_files(name_or_folder: str | os.PathLike[str]) -> list[Path]:
    """The model's safetensors files, downloaded first if it is on the hub."""
    folder = fetch(name_or_folder, *WEIGHTS)
    for pattern in WEIGHTS:
        found = sorted(folder.glob(pattern))
        if found and pattern.endswith(".json"):
            names = _shard_names(found[0])
            folder = fetch(name_or_folder, *map(glob.escape, names))
            return [folder / name for name in names]
        if found:
            return found
    raise ArgumentError(f"{folder} has no {WEIGHTS[0]} or {INDEX}; pickles are never read")


def _weight_files(folder: Path) -> list[Path]:
    found = next(filter(None, (sorted(folder.glob(pattern)) for pattern in WEIGHTS)), None)
    if not found:
        raise ArgumentError(f"{folder} has no {WEIGHTS[0]} or {INDEX}; pickles are never read")
    if found[0].suffix != ".json":
        return found
    with reading(found[0]):
        names = set(read_json(found[0])["weight_map"].values())
        return [folder / Path(name).name for name in sorted(names)]


class Checkpoint:
    """Each tensor is taken once, so that what is left at the end has no place in the model."""

    def __init__(self, folder: Path) -> None:
        self.paths: dict[str, Path] = {}
        self._files: dict[Path, Any] = {}
        for path in _weight_files(folder):
            with reading(path):
                # Pages of a mapped file would count as our memory until it is closed.
                self._files[path] = safe_open(path, "pt", backend="pread")
            names = dict.fromkeys(self._files[path].keys(), path)
            if twice := min(names.keys() & self.paths.keys(), default=None):
                raise ArgumentError(f"{twice} is in both {self.paths[twice]} and {path}")
            self.paths |= names
        self._unread = set(self.paths)
        self.skipped: set[str] = set()  # modules whose tensors are for someone else

    def take(
        self, name: str, shape: Sequence[int], dtypes: Sequence[str], row: int | None = None
    ) -> Tensor:
        """The tensor, or one `row` of its first axis."""
        if name not in self.paths:
            raise ArgumentError(f"the checkpoint lacks {name}")
        path = self.paths[name]
        header = self._files[path].get_slice(name)
        if header.get_shape() != list(shape):
            raise ArgumentError(
                f"{name} has shape {header.get_shape()}, but the settings imply {list(shape)}"
            )
        if header.get_dtype() not in dtypes:
            raise ArgumentError(f"{name} is {header.get_dtype()}, not {' or '.join(dtypes)}")
        self._unread.discard(name)
        with reading(f"{name} from {path}"):
            if row is None:
                return self._files[path].get_tensor(name)  # type: ignore[no-any-return]
            with safe_open(path, "pt") as mapped:  # pread would read every row
                return mapped.get_slice(name)[row]  # type: ignore[no-any-return]

    def left_over(self) -> list[str]:
        return sorted(name for name in self._unread if name.rpartition(".")[0] not in self.skipped)
