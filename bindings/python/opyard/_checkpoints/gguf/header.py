"""Parses the start of one GGUF file: its keys, and where each tensor lies.

Every count is checked against the bytes that are left before anything is read or set aside for it.
"""

import math
import mmap
import struct
from pathlib import Path
from typing import Any, NamedTuple

from ..._runtime.errors import ArgumentError, UnsupportedError, speaking_as
from ..files import reading, refuse_lfs_pointer
from .types import OTHER_TYPES, TYPES, Type

MAGIC = b"GGUF"
VERSIONS = 2, 3
DEFAULT_ALIGNMENT = 32

MAX_HEADER_BYTES = 2**28
MAX_KEYS = MAX_TENSORS = 2**16
MAX_ITEMS = 2**22  # in all the arrays together
MAX_AXES = 4

# The types of a key's value. Numbers have their codes for `struct`.
NUMBERS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
STRING, ARRAY = 8, 9
LENGTH = struct.Struct("<Q")
# The fewest bytes that a key with its value, or a tensor's description, can take.
SMALLEST_KEY, SMALLEST_TENSOR = 13, 24


class StoredTensor(NamedTuple):
    name: str
    type: Type
    shape: tuple[int, ...]  # in torch's order, which is the reverse of the file's
    path: Path
    offset: int

    def size_of(self, weights: int) -> int:
        return weights // self.type.weights * self.type.size

    @property
    def end(self) -> int:
        return self.offset + self.size_of(math.prod(self.shape))


class Header(NamedTuple):
    values: dict[str, Any]
    tensors: list[StoredTensor]


class _Cursor:
    def __init__(self, data: mmap.mmap) -> None:
        self._data = data
        self.position = 0
        self._end = min(len(data), MAX_HEADER_BYTES)
        self._items = 0

    def require(self, size: int, what: str) -> None:
        left = len(self._data) - self.position
        if size > left:
            raise ArgumentError(
                f"the file is truncated or damaged: {what} would take {size:,} bytes or more, but "
                f"{left:,} are left"
            )
        if self.position + size > self._end:
            raise ArgumentError(f"{what} would pass the header's limit of {self._end:,} bytes")

    def take(self, size: int, what: str) -> bytes:
        self.require(size, what)
        self.position += size
        return self._data[self.position - size : self.position]

    def numbers(self, code: str, count: int, what: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{count}{code}", self.take(count * struct.calcsize(code), what))

    def integer(self, code: str, what: str) -> int:
        return int(self.numbers(code, 1, what)[0])

    def count(self, things: str, smallest: int, limit: int) -> int:
        count = self.integer("Q", f"the count of {things}")
        self.require(count * smallest, f"a count of {count:,} {things}")
        if count > limit:
            raise ArgumentError(f"it has {count:,} {things}, but the limit is {limit:,}")
        return count

    def string(self, what: str) -> str:
        try:
            return self.take(self.integer("Q", what), what).decode()
        except UnicodeDecodeError:
            raise ArgumentError(f"the file is damaged: {what} is not UTF-8") from None

    def value(self, key: str) -> Any:
        what = f"the value of {key!r:.100}"
        kind = self._kind(what)
        if kind == ARRAY:
            return self._array(what)
        if kind == STRING:
            return self.string(what)
        return self.numbers(NUMBERS[kind], 1, what)[0]

    def _kind(self, what: str) -> int:
        kind = self.integer("I", what)
        if kind not in (*NUMBERS, STRING, ARRAY):
            raise ArgumentError(f"the file is damaged: {what} has the unknown type {kind}")
        return kind

    def _array(self, what: str) -> list[Any]:
        kind = self._kind(what)
        if kind == ARRAY:
            raise UnsupportedError(f"{what} is an array of arrays, which cannot be read")
        smallest = LENGTH.size if kind == STRING else struct.calcsize(NUMBERS[kind])
        count = self.count(f"items in {what}", smallest, MAX_ITEMS)
        self._items += count
        if self._items > MAX_ITEMS:
            raise ArgumentError(f"its arrays pass the limit of {MAX_ITEMS:,} items in all")
        if kind == STRING:
            return self._strings(count, what)
        return list(self.numbers(NUMBERS[kind], count, what))

    def _strings(self, count: int, what: str) -> list[str]:
        """Nearly all the time of opening a file is spent in this loop, so it calls no method."""
        data, position, end = self._data, self.position, self._end
        strings = []
        for _ in range(count):
            start = stop = position + LENGTH.size
            if start <= end:
                stop += LENGTH.unpack_from(data, position)[0]
            if stop > end:
                self.position = position
                self.require(stop - position, f"a string in {what}")
            # Some vocabularies have tokens that are only part of a character.
            strings.append(data[start:stop].decode("utf-8", "replace"))
            position = stop
        self.position = position
        return strings


def _check_version(cursor: _Cursor) -> None:
    if cursor.take(len(MAGIC), "the magic number") != MAGIC:
        raise ArgumentError(f"it is not a GGUF file, whose magic number is {MAGIC!r}")
    stored = cursor.take(4, "the version")
    if int.from_bytes(stored, "big") in VERSIONS:
        raise UnsupportedError("it is big-endian, and only little-endian files can be read")
    if (version := int.from_bytes(stored, "little")) not in VERSIONS:
        raise UnsupportedError(f"its GGUF version is {version}, and only 2 and 3 can be read")


def _read_tensor(cursor: _Cursor, path: Path) -> StoredTensor:
    """Its offset still counts from the start of the tensors' data."""
    name = cursor.string("a tensor's name")
    what = f"the tensor {name!r:.100}"
    axes = cursor.integer("I", what)
    if not 1 <= axes <= MAX_AXES:
        raise ArgumentError(f"{what} has {axes} axes, but must have from 1 to {MAX_AXES}")
    shape = cursor.numbers("Q", axes, what)[::-1]
    number, offset = cursor.integer("I", what), cursor.integer("Q", what)
    if number not in TYPES:
        readable = ", ".join(known.name for known in TYPES.values())
        raise UnsupportedError(
            f"{what} has the type {OTHER_TYPES.get(number, number)}, which is not one of {readable}"
        )
    if 0 in shape or shape[-1] % TYPES[number].weights:
        raise ArgumentError(
            f"{what} has shape {list(shape)}, so its rows are not whole {TYPES[number].name} blocks"
        )
    return StoredTensor(name, TYPES[number], shape, path, offset)


def _check_places(tensors: list[StoredTensor], alignment: int, file_size: int) -> None:
    previous = None
    for tensor in sorted(tensors, key=lambda tensor: tensor.offset):
        what = f"the tensor {tensor.name!r:.100}"
        if tensor.end > file_size:
            raise ArgumentError(
                f"the file is truncated or damaged: {what} ends at byte {tensor.end:,}, but the "
                f"file has {file_size:,}"
            )
        if tensor.offset % alignment:
            raise ArgumentError(f"the file is damaged: {what} is not aligned to {alignment} bytes")
        if previous is not None and tensor.offset < previous.end:
            raise ArgumentError(f"the file is damaged: {what} overlaps {previous.name!r:.100}")
        previous = tensor


def _parse(data: mmap.mmap, path: Path) -> Header:
    cursor = _Cursor(data)
    _check_version(cursor)
    tensor_count = cursor.count("tensors", SMALLEST_TENSOR, MAX_TENSORS)
    values: dict[str, Any] = {}
    for _ in range(cursor.count("keys", SMALLEST_KEY, MAX_KEYS)):
        key = cursor.string("a key")
        if key in values:
            raise ArgumentError(f"the file is damaged: it has the key {key!r:.100} twice")
        values[key] = cursor.value(key)
    tensors = [_read_tensor(cursor, path) for _ in range(tensor_count)]

    alignment = values.get("general.alignment", DEFAULT_ALIGNMENT)
    if type(alignment) is not int or alignment < 1 or alignment.bit_count() != 1:
        raise ArgumentError(f"general.alignment is {alignment!r:.100}, but must be a power of two")
    start = cursor.position + -cursor.position % alignment
    tensors = [tensor._replace(offset=start + tensor.offset) for tensor in tensors]
    _check_places(tensors, alignment, len(data))
    return Header(values, tensors)


def read_header(path: Path) -> Header:
    if not path.is_file():
        raise ArgumentError(f"cannot read {path}: there is no such file")
    with reading(path):
        refuse_lfs_pointer(path)
        with speaking_as(f"cannot read {path}"), path.open("rb") as file:
            if path.stat().st_size == 0:
                raise ArgumentError("the file is empty")
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return _parse(data, path.absolute())
