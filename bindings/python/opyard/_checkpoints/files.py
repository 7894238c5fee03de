"""Finds a model's files, here or on the hub, and reads them."""

import glob
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .._runtime.errors import ArgumentError, Error
from .progress import HiddenBar, bars_are_wanted

INDEX = "model.safetensors.index.json"
# In order of preference. AutoGPTQ names its files after their settings.
WEIGHTS = "model.safetensors", INDEX, "gptq_model*.index.json", "gptq_model*.safetensors"
LFS_POINTER = b"version https://git-lfs"
MAX_TEXT_BYTES = 2**28  # the largest tokenizers and indexes have tens of megabytes


@contextmanager
def reading(what: object) -> Iterator[None]:
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:  # the libraries that read these files raise many kinds
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ArgumentError(f"cannot read {what}: {cause}") from error


def fetch(name_or_folder: str | os.PathLike[str], *patterns: str, **hub: Any) -> Path:
    """The folder that holds these files, downloaded first if the model is on the hub.

    `hub` holds more keywords of `snapshot_download`.
    """
    if os.path.isdir(name_or_folder):
        return Path(name_or_folder)
    from huggingface_hub import snapshot_download  # slow to import

    with reading(f"{str(name_or_folder)!r}, which is not a folder here, from the hub"):
        bar = None if bars_are_wanted() else HiddenBar
        folder = snapshot_download(
            str(name_or_folder), allow_patterns=list(patterns), tqdm_class=bar, **hub
        )
        return Path(folder)


def refuse_lfs_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(len(LFS_POINTER)) == LFS_POINTER:
            raise ArgumentError(f"{path} is only a Git LFS pointer; run `git lfs pull` there")


def check_text_file(path: Path) -> None:
    """Refuses a file that is a Git LFS pointer, or that is too large to read whole."""
    refuse_lfs_pointer(path)
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        raise ArgumentError(f"{path} has {size:,} bytes, but the limit is {MAX_TEXT_BYTES:,}")


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        check_text_file(path)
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


def weight_files(name_or_folder: str | os.PathLike[str], **hub: Any) -> list[Path]:
    """The model's safetensors files, downloaded first if it is on the hub."""
    folder = fetch(name_or_folder, *WEIGHTS, **hub)
    for pattern in WEIGHTS:
        found = sorted(folder.glob(pattern))
        if found and pattern.endswith(".json"):
            names = _shard_names(found[0])
            folder = fetch(name_or_folder, *map(glob.escape, names), **hub)
            return [folder / name for name in names]
        if found:
            return found
    raise ArgumentError(f"{folder} has no {WEIGHTS[0]} or {INDEX}; pickles are never read")
