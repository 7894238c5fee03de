"""Puts a finished checkpoint into the user's folder, and removes only what a run of ours wrote.

The files are written in a scratch folder and moved in at the end. A folder that exists is never
itself replaced, so it keeps its mode and owner, and stays the working folder of any shell in it.
"""

import fcntl
import os
import re
import shutil
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ..._runtime.errors import ArgumentError
from .ownership import CONFIG, RECORD, ownership, write_record

KEPT_SUFFIX = ".kept"
Note = Callable[[str], None]
Move = tuple[Path, Path]


class _EarlierFile(NamedTuple):
    stamp: tuple[int, ...] | None  # from when it was examined
    proven_ours: bool


@contextmanager
def replacing(target: str, inputs: Collection[Path], note: Note) -> Iterator[Path]:
    """Gives an empty folder, whose files take the place of an earlier result in `target`.

    `inputs` are the files of the model that is being rounded.
    """
    if not target:
        raise ArgumentError("FOLDER: the name is empty; write . for the working folder")
    folder = Path(os.path.realpath(target))
    try:
        scratch = _scratch_path(folder)
        _require_apart(inputs, folder, scratch)
        with _holding(scratch, folder, note):
            earlier = _earlier_result(folder, inputs, scratch)
            _name_unmarked_scratch_folders(folder, note)
            new = scratch / "new"
            yield new
            write_record(new)
            for path in new.iterdir():
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            _install(scratch, folder, earlier, note)
    except OSError as error:
        raise ArgumentError(f"FOLDER: cannot write {folder}: {error}") from error


def _scratch_path(folder: Path) -> Path:
    """The same for every run to this folder, and on its file system. A long name is cut short."""
    name = f".{folder.name[:32]}.opyard-{zlib.crc32(os.fsencode(folder.name)):08x}"
    if folder.is_dir() and (os.path.ismount(folder) or not os.access(folder.parent, os.W_OK)):
        return folder / name
    return folder.parent / name


def _require_apart(inputs: Collection[Path], folder: Path, scratch: Path) -> None:
    for place in filter(Path.is_dir, (folder, scratch)):
        held = [path.resolve() for path in inputs]
        held = [path for path in held if any(map(place.samefile, path.parents))]
        if held:
            name = max(held, key=os.path.getsize).name
            raise ArgumentError(f"FOLDER: {place} holds {name}, which is part of MODEL")


@contextmanager
def _holding(scratch: Path, folder: Path, note: Note) -> Iterator[None]:
    """Locks the scratch folder for one run, with empty folders `new` and `old` in it."""
    parts = scratch / "new", scratch / "old"
    scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    if scratch.is_symlink():
        raise ArgumentError(f"FOLDER: the link {scratch} is in the way")
    with (scratch / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The other run may have just finished, and removed the file that we locked.
            is_busy = os.fstat(lock.fileno()).st_nlink == 0
        except BlockingIOError:
            is_busy = True
        if is_busy:
            raise ArgumentError(f"FOLDER: another run is writing {folder}")
        try:
            if any(map(Path.exists, parts)):
                note(f"removing {scratch}, which a killed run left")
            for part in parts:
                shutil.rmtree(part, ignore_errors=True)
                part.mkdir()
            yield
        finally:
            for part in parts:
                shutil.rmtree(part, ignore_errors=True)
            (scratch / "lock").unlink()
            lock.close()  # NFS keeps an open file in its folder
            with suppress(OSError):  # the next run may be in it already
                scratch.rmdir()


def _name_unmarked_scratch_folders(folder: Path, note: Note) -> None:
    """Those of version 0.1.0 have no lock, and may hold the only copy of an earlier result."""
    for path in folder.parent.glob(".*"):
        is_named_so = re.fullmatch(rf"\.{re.escape(folder.name)}\.\w{{8}}", path.name)
        if is_named_so and any(os.path.isdir(path / part) for part in ("new", "old")):
            note(f"{path} seems to be left from a killed run; remove it if you do not need it")


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _names_in(folder: Path, scratch: Path) -> set[str]:
    return {n for n in os.listdir(folder) if n != scratch.name and not n.endswith(KEPT_SUFFIX)}


def _earlier_result(
    folder: Path, inputs: Collection[Path], scratch: Path
) -> dict[str, _EarlierFile]:
    """Refuses a folder that holds anything else."""
    try:
        stamps = {name: _stamp(folder / name) for name in _names_in(folder, scratch)}
    except FileNotFoundError:
        return {}
    if not os.access(folder, os.W_OK):
        raise ArgumentError(f"FOLDER: {folder} is read-only")
    ours, unproven = ownership(folder, inputs)
    if foreign := stamps.keys() - ours - unproven:
        raise ArgumentError(
            f"FOLDER: {folder} holds {_some_of(foreign)}, which `opyard quantize` did not write "
            "or which changed since; move that away, or name another folder"
        )
    return {name: _EarlierFile(stamp, name in ours) for name, stamp in stamps.items()}


def _install(scratch: Path, folder: Path, earlier: dict[str, _EarlierFile], note: Note) -> None:
    new, old = scratch / "new", scratch / "old"
    if not os.path.lexists(folder):
        new.rename(folder)
        return
    if not folder.is_dir():
        raise _keep_beside(new, folder, "it became a file")

    # Whatever appeared or changed during the run is the user's.
    earlier = {n: file for n, file in earlier.items() if file.stamp == _stamp(folder / n)}
    theirs, arriving = _names_in(folder, scratch) - earlier.keys(), set(os.listdir(new))
    if clashing := {name for name in theirs if name in arriving or _alters_the_model(name)}:
        raise _keep_beside(new, folder, f"{_some_of(clashing)} appeared or changed there")

    # If we are killed half way, the folder does not load, and the record covers what is in it.
    moves = []
    for name in reversed(_record_first_and_config_last(earlier)):
        place = old / name if earlier[name].proven_ours else folder / (name + KEPT_SUFFIX)
        moves.append((folder / name, place))
    moves += [(new / name, folder / name) for name in _record_first_and_config_last(arriving)]
    _move_all_or_none(moves)

    if theirs:
        note(f"kept {_some_of(theirs)}, which appeared in {folder} during the run")
    for name, file in earlier.items():
        if not file.proven_ours:
            note(f"kept the earlier {name} as {name}{KEPT_SUFFIX}, in case you had edited it")


def _alters_the_model(name: str) -> bool:
    return name.endswith((".safetensors", "_config.json"))


def _record_first_and_config_last(names: Collection[str]) -> list[str]:
    order = [RECORD, *sorted(set(names) - {RECORD, CONFIG}), CONFIG]
    return [name for name in order if name in names]


def _move_all_or_none(moves: list[Move]) -> None:
    begun = []
    try:
        for source, destination in moves:
            if os.path.lexists(destination):
                raise FileExistsError(f"{destination} is in the way")
            begun.append((source, destination))
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(begun):
            if not os.path.lexists(source):
                destination.rename(source)
        raise


def _keep_beside(new: Path, folder: Path, cause: str) -> ArgumentError:
    """Saves a finished result that cannot go into the folder, and gives the error to raise."""
    places = (folder.with_name(f"{folder.name[:48]}.new-{number}") for number in count(1))
    place = next(place for place in places if not os.path.lexists(place))
    new.rename(place)
    return ArgumentError(
        f"FOLDER: {folder} was left alone, because {cause} during the run; the result is in {place}"
    )


def _some_of(names: Collection[str]) -> str:
    first = sorted(names)[:4]
    if len(names) > len(first):
        return f"{', '.join(first)} and {len(names) - len(first)} more"
    return ", ".join(first)
