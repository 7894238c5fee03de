"""Finds a GGUF file, here or on the hub."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..._runtime.errors import ArgumentError, UnsupportedError
from ..files import fetch
from .header import MAGIC

ON_THE_HUB = re.compile(r"(?P<repository>[\w.-]+/[\w.-]+):(?P<tag>[\w./-]+)")
PART = re.compile(r"-(?P<number>\d{5})-of-(?P<count>\d{5})\.gguf$")
# Files beside a model's own: a vision encoder, and layers for speculative decoding.
COMPANION = re.compile(r"mmproj|(^|/)mtp-", re.IGNORECASE)


def is_gguf(source: str | os.PathLike[str]) -> bool:
    """Whether this names a GGUF model. A file of any name counts if it starts as one does."""
    if os.path.isdir(source):
        return False
    if str(source).lower().endswith(".gguf"):
        return True
    if os.path.isfile(source) and os.access(source, os.R_OK):
        with open(source, "rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    return ON_THE_HUB.fullmatch(str(source)) is not None


def refuse_gguf(source: str | os.PathLike[str]) -> None:
    """For what goes through transformers. It comes before any download."""
    if is_gguf(source):
        raise UnsupportedError(
            f"{source} is a GGUF model, which only `opyard.LLM` runs; this needs safetensors"
        )


def part_names(name: str) -> list[str]:
    """All the parts of a split model, from the name of any. Other names stand alone."""
    match = PART.search(name)
    if match is None or not 1 <= int(match["number"]) <= int(match["count"]):
        return [name]
    stem, count = name[: match.start()], int(match["count"])
    return [f"{stem}-{number:05}-of-{count:05}.gguf" for number in range(1, count + 1)]


def _choose(repository: str, tag: str, files: Iterable[str]) -> str:
    models: dict[str, str] = {}
    # A model that is there both whole and split is taken whole, which has the shorter name.
    for file in sorted(files, key=lambda file: (len(file), file)):
        if file == tag:
            return file
        if file.endswith(".gguf") and not COMPANION.search(file):
            models.setdefault(PART.sub(".gguf", file), file)
    pattern = re.compile(rf"(^|[-._/]){re.escape(tag)}[-./]", re.IGNORECASE)
    found = sorted(file for name, file in models.items() if pattern.search(name))
    if not found:
        others = f"; it has {', '.join(sorted(models.values()))}" if models else ""
        raise ArgumentError(f"{repository} has no GGUF file for {tag}{others}")
    if len(found) > 1:
        raise ArgumentError(
            f"{repository} has several files for {tag}: {', '.join(found)}; "
            "name one after the colon"
        )
    return found[0]


def _list_files(repository: str, tag: str) -> list[str]:
    from huggingface_hub import list_repo_files  # slow to import

    try:
        return list_repo_files(repository)
    except Exception:
        # Offline, this gives what was downloaded before. Otherwise it says what is wrong.
        any_case = "".join(f"[{letter.lower()}{letter.upper()}]" for letter in tag)
        folder = fetch(repository, glob.escape(tag), f"*{any_case}[-./]*gguf")
        return [path.relative_to(folder).as_posix() for path in folder.rglob("*.gguf")]


def locate(source: str | os.PathLike[str]) -> Path:
    """The file, downloaded first with its other parts if `source` is `REPO:TAG`."""
    match = ON_THE_HUB.fullmatch(str(source))
    if match is None or os.path.exists(source):
        return Path(source)
    repository, tag = match["repository"], match["tag"]
    name = _choose(repository, tag, _list_files(repository, tag))
    return fetch(repository, *map(glob.escape, part_names(name))) / name
